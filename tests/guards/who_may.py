"""Who may use each route and live fragment. One that is missing here fails the tests.

Names in braces are ids from the World, whose machine, notification, query, key, token and server group are `owner`'s.
"""

from dashboard.accounts.client_wheel import wheel_name
from scheduler_core.model.ssh_keys import generate_key
from tests.guards.world import NODE_TEMPLATE, PEOPLE

ANYONE = set(PEOPLE)
USERS = ANYONE - {"nobody"}
MEMBERS = USERS - {"viewer"}
OWNER_AND_ADMINS = {"owner", "admin"}
OWNER = {"owner"}
ADMINS = {"admin"}

# A method that is not listed must be refused. "*" stands for those that a view answers as it does GET.
READ = {"GET": USERS}
ADMIN_READ, ADMIN_POST = {"GET": ADMINS}, {"POST": ADMINS}
ADMIN_FORM = ADMIN_READ | ADMIN_POST
OWN_PROFILE = {"POST": USERS, "*": USERS}

PAGES = {
    "/": READ,
    "/templates/": READ,
    "/templates/big/fit/": READ,
    "/usage/": READ,
    "/usage/person.csv": READ,
    "/demo/": ADMIN_POST,
    "/demo/remove/": ADMIN_FORM,
    "/nodes/": READ,
    "/nodes/export.csv": READ,
    "/nodes/{node}/": READ,
    "/nodes/{node}/maintenance/": ADMIN_FORM,
    "/nodes/{node}/notes/": ADMIN_FORM,
    "/plan/": READ,
    "/plan/calendar/": READ | {"POST": USERS},
    "/plan/calendar/revoke/": {"POST": USERS},
    "/plan/calendar.ics": {"GET": ANYONE},
    "/healthz": {"GET": ANYONE},
    "/metrics": READ,
    "/static/plotly-0.min.js": {"GET": ANYONE},
    "/compose/": READ | {"POST": USERS},
    "/compose/saved/{query}/": {"GET": OWNER},
    "/compose/saved/{query}/{query_signature}/": READ,
    "/compose/template/": ADMIN_READ,
    "/compose/import/": READ | {"POST": USERS},
    "/compose/import/held/": ADMIN_READ,
    "/compose/export/held/": READ,
    "/compose/export/templates/big/": READ,
    "/compose/export/node-templates/tenant/": READ,
    "/machines/": READ,
    "/machines/launch/": {"POST": MEMBERS},
    "/machines/{machine}/": READ,
    "/machines/{machine}/stop/": {"POST": OWNER_AND_ADMINS},
    "/machines/{machine}/keep/": {"POST": OWNER_AND_ADMINS},
    "/machines/selected/": {"GET": MEMBERS, "POST": MEMBERS},
    "/machines/idle/": {"GET": ADMINS},
    "/machines/{machine}/remind/": {"POST": ADMINS},
    "/machines/{machine}/stop-idle/": {"POST": ADMINS},
    "/machines/{machine}/start/": {"POST": OWNER_AND_ADMINS},
    "/machines/{machine}/extend/": {"GET": OWNER_AND_ADMINS, "POST": OWNER_AND_ADMINS},
    "/machines/{machine}/relaunch/": {"POST": OWNER_AND_ADMINS},
    "/machines/{machine}/delete/": {"GET": OWNER_AND_ADMINS, "POST": OWNER_AND_ADMINS},
    "/sweeps/{sweep}/": READ,
    "/sweeps/{sweep}/cancel/": {"GET": OWNER_AND_ADMINS, "POST": OWNER_AND_ADMINS},
    "/sweeps/{sweep}/run-failed/": {"POST": OWNER_AND_ADMINS},
    "/machines/{machine}/log/": {"GET": OWNER_AND_ADMINS},
    "/machines/{machine}/key/": {"GET": OWNER},
    **{f"/machines/{{machine}}/{way}/": {"GET": OWNER} for way in ("terminal", "ports", "ports/80", "vscode")},
    "/machines/{machine}/apps/jupyter/": {"GET": OWNER, "POST": OWNER},
    "/machines/{machine}/guests/": {"POST": OWNER},
    "/machines/{machine}/guests/remove/": {"POST": OWNER_AND_ADMINS},
    "/projects/": READ,
    "/projects/add/": ADMIN_FORM,
    "/projects/vision/settings/": ADMIN_FORM,
    "/projects/vision/delete/": ADMIN_POST,
    "/people/": ADMIN_FORM,
    "/people/{user}/": ADMIN_FORM,
    "/people/{user}/disable/": ADMIN_FORM,
    "/people/{user}/hand-over/": ADMIN_POST,
    "/audit/": ADMIN_READ,
    "/sources/": READ,
    "/sources/import/": ADMIN_FORM,
    "/sources/add/": ADMIN_READ,
    "/sources/add/stub/": ADMIN_FORM,
    "/sources/add-local/": ADMIN_POST,
    "/sources/add-preset/": ADMIN_POST,
    "/sources/real/settings/": ADMIN_FORM,
    "/sources/real/sync/": ADMIN_POST,
    "/sources/real/delete/": ADMIN_FORM,
    "/sources/real/pins/{pin}/forget/": ADMIN_POST,
    "/sources/real/forget-vanished/": ADMIN_POST,
    "/sources/real/orphans/{orphan}/delete/": ADMIN_FORM,
    "/notifications/": READ,
    "/notifications/{notification}/": {"GET": OWNER},
    "/notifications/{notification}/dismiss/": {"POST": USERS},
    "/notifications/{notification}/dismiss-up-to/": {"POST": USERS},
    "/alerts/": ADMIN_FORM,
    "/alerts/chat/settings/": ADMIN_FORM,
    "/alerts/chat/delete/": ADMIN_POST,
    "/alerts/unreadable/test/": ADMIN_POST,
    "/accounts/login/": {"POST": ANYONE, "*": ANYONE},
    "/accounts/logout/": {"POST": ANYONE},
    "/accounts/link/{link}": {"GET": ANYONE},
    "/accounts/welcome/{link}": {"POST": ANYONE, "*": ANYONE},
    f"/accounts/client/{wheel_name()}": {"GET": ANYONE},
    "/accounts/profile/": READ,
    "/accounts/profile/password/": OWN_PROFILE,
    "/accounts/profile/disconnect/": OWN_PROFILE,
    "/accounts/profile/email/": OWN_PROFILE,
    "/accounts/profile/mail-topics/": OWN_PROFILE,
    "/accounts/profile/keys/": OWN_PROFILE,
    "/accounts/profile/keys/{key}/remove/": OWN_PROFILE,
    "/accounts/profile/tokens/": OWN_PROFILE,
    "/accounts/profile/tokens/{token}/revoke/": OWN_PROFILE,
}

_CATALOG = ("nodetype", "nodetemplate", "nodegroup", "machinetemplate", "size", "region")
_MODELS = {f"catalog/{name}": name for name in _CATALOG} | {"accounts/user": "user"}
_DJANGO_ADMIN = [
    *("", "login/", "logout/", "password_change/", "password_change/done/", "autocomplete/", "jsi18n/"),
    *("r/{user_type}/{user}/", "catalog/", "accounts/user/{user}/password/", "unknown"),
    *(f"{model}/{page}" for model in _MODELS for page in ("", "add/")),
    *(f"{model}/{{{id}}}/{page}" for model, id in _MODELS.items() for page in ("", "history/", "delete/", "change/")),
]
ADMIN = {f"/admin/{path}": {"POST": ADMINS, "*": ADMINS} for path in _DJANGO_ADMIN}

_LIST = READ | ADMIN_POST
_OBJECT = READ | {"PUT": ADMINS, "PATCH": ADMINS, "DELETE": ADMINS}
_API = {
    "": {"*": ANYONE},  # always 404
    "unknown": {"*": ANYONE},
    "docs": READ,
    "openapi.json": READ,
    "me": READ,
    "me/keys": READ | {"POST": USERS},
    "me/keys/{key}": {"DELETE": OWNER},
    "notifications": READ,
    "notifications/{notification}/dismiss": {"POST": OWNER},
    "usage": READ,
    "plan": READ,
    "nodes": READ,
    "nodes/{node}": READ,
    "nodes/{node}/explain": {"POST": USERS},
    "nodes/{node}/notes": {"PUT": ADMINS},
    **{f"nodes/{{simulated_node}}/{action}": ADMIN_POST for action in ("undrain", "fail", "recover")},
    "nodes/{simulated_node}/drain": ADMIN_FORM,
    "schedule": {"POST": USERS},
    "machines": READ | {"POST": MEMBERS},
    "machines/{machine}": READ | {"DELETE": OWNER_AND_ADMINS},
    **{f"machines/{{machine}}/{action}": {"POST": OWNER_AND_ADMINS} for action in ("stop", "start", "extend", "keep")},
    **{f"machines/{{machine}}/{action}": {"POST": ADMINS} for action in ("remind", "stop-idle")},
    "machines/{machine}/launch-again": {"POST": OWNER_AND_ADMINS},
    "sweeps/{sweep}": READ,
    **{f"sweeps/{{sweep}}/{action}": {"POST": OWNER_AND_ADMINS} for action in ("cancel", "run-failed")},
    "machines/{machine}/events": READ,
    "machines/{machine}/log": {"GET": OWNER_AND_ADMINS},
    "machines/{machine}/env": {"GET": OWNER},
    "machines/{machine}/key": {"GET": OWNER},
    "machines/{machine}/login": {"GET": OWNER},
    "machines/{machine}/guests/admin": {"PUT": OWNER, "DELETE": OWNER_AND_ADMINS},
    "templates": _LIST,
    "templates/big": _OBJECT,
    "templates/big/export": READ,
    "node-templates": _LIST,
    "node-templates/tenant": _OBJECT,
    "node-templates/tenant/export": READ,
    "node-groups": _LIST,
    "node-groups/group": _OBJECT,
    "pulumi/import": {"POST": USERS},
    "pulumi/export": {"POST": USERS},
    "sources": _LIST,
    "sources/real": _OBJECT,
    "sources/real/sync": ADMIN_POST,
    "sources/real/test": ADMIN_POST,
    "sources/new/import": ADMIN_POST,
    "sources/real/orphans": ADMIN_READ,
    "sources/real/orphans/secret-orphan": {"DELETE": ADMINS},
    "server-groups": READ | {"POST": MEMBERS},
    "server-groups/{group}": READ | {"PATCH": OWNER_AND_ADMINS, "DELETE": OWNER_AND_ADMINS},
    "projects": _LIST,
    "projects/vision": _OBJECT,
    "users": ADMIN_FORM,
    "users/other": ADMIN_READ | {"PATCH": ADMINS},
    "audit": ADMIN_READ,
    "alert-channels": ADMIN_FORM,
    "alert-channels/chat": ADMIN_READ | {"PUT": ADMINS, "DELETE": ADMINS},
    "alert-channels/unreadable/test": ADMIN_POST,
}
API = {f"/api/v1/{path}": who for path, who in _API.items()}
ROUTES = PAGES | ADMIN | API

# Where an empty body would be turned down before the caller's rights are looked at.
BODIES = {
    "/machines/launch/": {"template": "big"},
    "/machines/{machine}/guests/": {"username": "admin"},
    "/machines/{machine}/guests/remove/": {"username": "admin"},
    "/api/v1/me/keys": {"public_key": generate_key()[1]},
    "/api/v1/node-templates/tenant": NODE_TEMPLATE | {"name": "tenant"},
    "/api/v1/node-groups/group": {"node_template": "tenant", "source": "lab"},
    "/api/v1/sources/real": {"kind": "stub"},
    "/api/v1/machines": {"project": "default"},
    "/api/v1/machines/{machine}/extend": {"by": "1h"},
    "/api/v1/templates": {"name": "new"},
    "/api/v1/node-templates": NODE_TEMPLATE,
    "/api/v1/node-groups": {"name": "new", "node_template": "tenant", "source": "lab", "size": 1},
    "/api/v1/pulumi/import": {"text": '{"resources": {"cpus": 1}}'},
    "/api/v1/pulumi/export": {"template": "big"},
    "/api/v1/schedule": {"template": "big", "resources": {"cpus": 999}},
    "/api/v1/sources": {"name": "new", "kind": "file"},
    "/api/v1/sources/new/import": {"nodes": [{"name": "a", "cpus": 4}]},
    "/api/v1/server-groups": {"name": "new", "policy": "affinity"},
    "/api/v1/projects": {"name": "new"},
    "/api/v1/users": {"username": "new"},
    "/api/v1/alert-channels": {"name": "new", "address": "jsons://chat.invalid/new"},
}

_OF_MACHINE = ("head", "time", "why", "facts", "connect", "guests", "steps", "use")
_CHARTS = ("models", "fits", "prices", "capacity", "history", "history-edge")
_PLAIN = ("figures", "template-cards", "this-computer", "machine-table", "my-machines", "node-table", "node-facets")
_NODE_PARTS = ("head", "holders", "holds", "cards", "chart", "facts", "templates")
_OF_NODE = (*(f"node-{name}" for name in _NODE_PARTS), "drain-progress")
# Each with its query. Whoever asks for the owner's notifications is shown their own.
FRAGMENTS = {
    **dict.fromkeys((*_PLAIN, "sources", "source-kinds", "worker"), ("", USERS)),
    **dict.fromkeys(_OF_NODE, ("id={node}", USERS)),
    **dict.fromkeys(("unread-count", "unread-newest", "notification-list"), ("user={user}", USERS)),
    **{f"chart-{name}": ("", USERS) for name in _CHARTS},
    **{f"machine-{name}": ("id={machine}", USERS) for name in _OF_MACHINE},
    **{f"plan-{name}": ("", USERS) for name in ("nodes", "waiting", "chart")},
    "machine-filters": ("", USERS),
    "alerts": ("", ADMINS),
    "drain-preview": ("id={node}", ADMINS),
    "sweep": ("id={sweep}", USERS),
    "machine-log": ("id={machine}", OWNER_AND_ADMINS),
    "idle-machines": ("", ADMINS),
    "compose-results": ("template=big", USERS),
    "compose-misses": ("template=big&gpus=8", USERS),
}
