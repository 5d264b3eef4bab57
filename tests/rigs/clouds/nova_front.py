"""What stands in front of the real Nova: a small Keystone, and the look-ups of Glance and Neutron.

These three are our own reading of their APIs. Rights are checked by Nova's and Placement's real policies.
"""

import json
import uuid
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

ADDRESSES = {"host1": "192.0.2.11", "host2": "192.0.2.12", "host3": "198.51.100.13"}
PASSWORD = "0123-open-sesame"
CREDENTIAL_ID, CREDENTIAL_SECRET = "5f1c0a", "credential-secret"
OTHER_PROJECT = "0f0e0d0c0b0a49088706050403020100"
ROLES = {"admin": ["admin", "member", "reader"], "member": ["member", "reader"]}
PATHS = {"compute": "/compute/v2.1", "placement": "/placement", "image": "/image", "network": "/network/"}
# Those of a project's default group: anything out, and anything in from its own members.
RULES = [{"direction": "egress"}, {"direction": "ingress", "remote_group_id": "default"}]


class Front:
    def __init__(self, nova, placement, project_id, glance, neutron, set_option):
        self.apps = {"compute": nova, "placement": placement}
        self.projects = {"lab": project_id, "other": OTHER_PROJECT}
        self.glance, self.neutron, self.set_option = glance, neutron, set_option
        self.tokens, self.guest = {}, {}
        self.settings = {"token_seconds": 3600, "regions": ["RegionOne"]}

    def __call__(self, environ, start_response):
        _, service, path = f"{environ['PATH_INFO']}/".split("/", 2)
        path = f"/{path}".rstrip("/")
        if not environ.get("CONTENT_LENGTH"):
            environ.pop("CONTENT_TYPE", None)  # wsgiref makes one up
        if service == "rig":
            return reply(start_response, "200 OK", self.control(body_of(environ)))
        if (service, path) == ("identity", "/v3/auth/tokens"):
            return self.log_in(environ, start_response)
        user, project_id, expires_at = self.tokens.get(environ.get("HTTP_X_AUTH_TOKEN"), (None, None, None))
        if not user or expires_at <= datetime.now(UTC):
            return reply(start_response, "401 Unauthorized", {"error": {"message": "Authentication is required."}})
        if (service, environ["REQUEST_METHOD"]) == ("image", "DELETE"):
            found = self.glance.images.pop(path.removeprefix("/v2/images/"), None)
            start_response("204 No Content" if found else "404 Not Found", [])
            return []
        if service not in self.apps:
            return reply(start_response, "200 OK", self.look_up(path, dict(parse_qsl(environ["QUERY_STRING"]))))
        environ |= {
            "SCRIPT_NAME": f"/{service}",
            "PATH_INFO": path,
            "HTTP_X_AUTH_USER": user,
            "HTTP_X_AUTH_PROJECT_ID": project_id,
            "HTTP_X_AUTH_TOKEN": f"{user}:{project_id}",
            "HTTP_X_ROLES": ",".join(ROLES[user]),
        }
        return self.apps[service](environ, start_response)

    def control(self, wish):
        if wish.pop("revoke", False):
            self.tokens.clear()
        for name, value in wish.pop("options", {}).items():
            self.set_option(name, value)
        if "guest" in wish:
            self.guest.clear()
            self.guest.update(wish.pop("guest"))
        if image := wish.pop("image", None):
            self.glance.images[image["id"]] = self.glance.image1 | image
        self.glance.images.pop(wish.pop("drop_image", None), None)
        self.settings |= wish
        return self.settings | {"ports": list(self.neutron._ports), "images": list(self.glance.images)}

    def log_in(self, environ, start_response):
        auth = body_of(environ)["auth"]
        credential, given = auth["identity"].get("application_credential"), auth["identity"].get("password")
        if credential == {"id": CREDENTIAL_ID, "secret": CREDENTIAL_SECRET} and "scope" not in auth:
            user, project = "admin", "lab"
        elif given and given["user"]["password"] == PASSWORD and given["user"].get("domain") and "scope" in auth:
            user, project = given["user"]["name"], auth["scope"]["project"]["name"]
        else:
            return reply(start_response, "401 Unauthorized", {"error": {"message": "Authentication is required."}})
        token, expires_at = uuid.uuid4().hex, datetime.now(UTC) + timedelta(seconds=self.settings["token_seconds"])
        self.tokens[token] = user, self.projects[project], expires_at
        places = [{"interface": "public", "region": name, "region_id": name} for name in self.settings["regions"]]
        root = f"http://{environ['HTTP_HOST']}"
        catalog = [
            {"type": service, "endpoints": [place | {"url": root + path} for place in places]}
            for service, path in PATHS.items()
        ]
        body = {
            "expires_at": expires_at.isoformat(),
            "user": {"id": user, "name": user},
            "project": {"id": self.projects[project], "name": project},
            "roles": [{"id": role, "name": role} for role in ROLES[user]],
            "catalog": catalog,
        }
        return reply(start_response, "201 Created", {"token": body}, ("X-Subject-Token", token))

    def look_up(self, path, wanted):
        key, items = {
            "/v3/projects": ("projects", [{"id": found, "name": name} for name, found in self.projects.items()]),
            "/v2/images": ("images", [as_glance_shows(image) for image in self.glance.images.values()]),
            "/v2.0/networks": ("networks", self.neutron._networks.values()),
            "/v2.0/security-groups": (
                "security_groups",
                [self.neutron.security_group | {"security_group_rules": RULES}],
            ),
        }[path]
        wanted.pop("limit", None)
        return {key: [item for item in items if all(item.get(field) == value for field, value in wanted.items())]}


def as_glance_shows(image):
    shown = {key: image.get(key) for key in ("id", "name", "status", "owner", "min_disk", "min_ram")} | image.get(
        "properties", {}
    )
    return shown | {"visibility": "public" if image.get("is_public") else "private"}


def body_of(environ):
    return json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))


def reply(start_response, status, body, *headers):
    start_response(status, [("Content-Type", "application/json"), *headers])
    return [json.dumps(body, default=str).encode()]
