"""One of everything, with awkward text wherever text is taken, and a marked word in whatever is private."""

from contextlib import contextmanager
from dataclasses import replace

from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone
from pydantic import SecretStr

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import User
from dashboard.accounts.sign_in_links import make_link
from dashboard.accounts.tokens import make_token
from dashboard.alerts.models import Channel, Incident
from dashboard.base.encryption import encrypt
from dashboard.catalog.models import MachineTemplate, Region, Size
from dashboard.catalog.tenancy.models import NodeGroup, NodeTemplate, NodeType
from dashboard.composer.saved import save_query
from dashboard.fleet import cache
from dashboard.inventory.importing import import_nodes
from dashboard.inventory.models import Node
from dashboard.inventory.sources import add_source
from dashboard.inventory.sync import sync_source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.logging_in import private_key
from dashboard.machines.models import Machine
from dashboard.notifications.sending import notify
from dashboard.search.history import take_snapshots
from scheduler_core.model.node import Workload
from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.providers.config import SourceConfig
from scheduler_core.providers.kind import Kind
from scheduler_core.providers.protocol import HOST_KEY_PIN, Finding, ProviderError
from scheduler_core.providers.registry import KINDS
from scheduler_core.providers.simulated import SimulatedLauncher
from tests.clients import ApiClient
from tests.fixtures import host, work_a_round

# A formula, the end of an attribute in either quotes, an element, a template tag and a shell command.
AWKWARD = "=1+1' x-mark=1 \" x-mark=1><x-mark>{{7|add:770}}$(id)é"
ROLES = {"viewer": "viewer", "owner": "member", "other": "member", "admin": "admin"}
PEOPLE = ("nobody", *ROLES)
NODE_TEMPLATE = {"name": "spare", "region": "europe-west1", "node_type": "n2-node-80-640"}


class StubConfig(SourceConfig):
    note: str = ""
    password: SecretStr = SecretStr("")


class StubProvider(SimulatedLauncher):
    address = SshAddress("192.0.2.7", 22, "member")
    complaint = f"{AWKWARD}\r\nBcc: x\0\ud800"

    def __init__(self, config, site):
        self.config = config

    def read(self):
        if self.config.note:
            raise ProviderError(f"{self.complaint} {self.config.password.get_secret_value()}")
        traits = Traits(launches=True, runtime=AWKWARD, caveats=(AWKWARD,))
        return Inventory([awkward_host("real")], traits=traits, warnings=[AWKWARD])

    def check(self):
        return [Finding("bad", self.complaint, self.complaint)]

    def observe(self, order):
        told = {"log": f"secret-log {AWKWARD}\0", "alert": self.complaint}
        return Observation(super().observe(order).presence, ssh=self.address, **told)

    def authorize(self, order):
        return None

    set_deadline = authorize


def cut_off_providers(monkeypatch):
    def refuse(config, site):
        raise ProviderError("No provider is reached from these tests.")

    for name, kind in KINDS.items():
        stubs = {part: refuse for part in ("reader", "launcher", "node_maker") if getattr(kind, part)}
        monkeypatch.setitem(KINDS, name, replace(kind, **stubs))
    monkeypatch.setitem(KINDS, "stub", Kind("Stub", StubConfig, StubProvider, StubProvider))


def awkward_host(suffix, **fields):
    texts = dict.fromkeys(("region", "country", "city", "cell", "instance_type"), AWKWARD)
    work = (Workload(AWKWARD, AWKWARD, AWKWARD, cpus=1, gpus=1),)
    return host(
        AWKWARD + suffix, 8, AWKWARD, labels={AWKWARD: AWKWARD}, workloads=work, usd_per_hour=2, **texts | fields
    )


class World:
    def __init__(self):
        cache.forget()
        self.users = {name: ensure_user(name, role) for name, role in ROLES.items()}
        # No form takes this name. Pages must not count on that.
        User.objects.filter(username="owner").update(username=AWKWARD)
        self.owner = self.users["owner"]
        self.owner.refresh_from_db()
        self.tokens = {name: make_token(user, f"{AWKWARD} secret-token-of-{name}") for name, user in self.users.items()}
        self.ids = {"user": self.owner.pk, "user_type": ContentType.objects.get_for_model(User).pk}
        self._add_sources()
        self._add_catalog()
        self._add_machines()
        self._add_belongings()
        self._add_alerts()
        take_snapshots(timezone.now())

    def _add_sources(self):
        nodes = [awkward_host("a"), awkward_host("b"), awkward_host("c", status="down", obstacle=AWKWARD)]
        lab = import_nodes("lab", Inventory(nodes), simulate=True)
        real = add_source("real", "stub", {"password": "secret-password"}, allow_launch=True)
        broken = add_source("broken", "stub", {"password": "secret-password", "note": AWKWARD})
        for source in (real, broken):
            sync_source(source.pk)
        self.ids |= {
            "node": real.nodes.get().pk,
            "simulated_node": lab.nodes.order_by("pk").first().pk,
            "orphan": real.orphans.create(attempt_id="secret-orphan", description=AWKWARD, problem=AWKWARD).pk,
            "pin": real.pins.create(name=f"{HOST_KEY_PIN} {AWKWARD}", value=AWKWARD).pk,
        }

    def _add_catalog(self):
        api = ApiClient(self.tokens["admin"])
        machine = {"startup_script": f"secret-template-script </textarea>{AWKWARD}", "metadata": {AWKWARD: AWKWARD}}
        machine["env"] = {"TOKEN": "secret-template-env"}
        group = {"name": "group", "node_template": "tenant", "source": "lab", "size": 1}
        for path, body in [
            ("/templates", {"name": "big", "description": AWKWARD, "request": {"machine": machine}}),
            ("/node-templates", NODE_TEMPLATE | {"name": "tenant", "description": AWKWARD}),
            ("/node-groups", group),
            ("/projects", {"name": "vision", "members": [AWKWARD], "max_gpus": 99}),
        ]:
            assert (reply := api.post(path, json=body)).status_code == 201, reply.content
        Size.objects.create(name="odd", cpus=1, memory_gib=1, gpus=1, gpu_model=AWKWARD, aws_type=AWKWARD)
        Region.objects.create(name="odd", native_names=AWKWARD)
        for model in (MachineTemplate, NodeTemplate, NodeGroup, NodeType, Size, Region):
            self.ids[model._meta.model_name] = model.objects.order_by("pk").last().pk

    def _add_machines(self):
        machine = {"name": AWKWARD, "machine_id": AWKWARD, "metadata": {AWKWARD: AWKWARD}}
        machine["apps"] = [{"name": "jupyter"}, {"name": "own", "port": 80, "command": AWKWARD}]
        self.request = {
            "resources": {"gpus": 1},
            "scheduling": {"max_run_duration": "8h"},
            "machine": machine | {"startup_script": f"secret-script </textarea>{AWKWARD}"},
        }
        with_env = self.request | {"machine": self.request["machine"] | {"env": {"TOKEN": f"secret-env {AWKWARD}"}}}
        [running] = launch(self.owner, LaunchRequest(with_env, node=self.ids["node"], project="vision"))
        too_large = {"resources": {"gpus": 7, "gpu_models": [AWKWARD]}, "filters": {"sources": ["real"]}}
        [waiting] = launch(self.owner, LaunchRequest(self.request | too_large, wait=True, project="default"))
        job = {"name": AWKWARD, "command": f"secret-command {AWKWARD}"}
        sweep = {
            "machine": job,
            "filters": {"sources": ["lab"]},
            "scheduling": {"instance_termination_action": "DELETE"},
        }
        self.ids["sweep"] = launch(self.owner, LaunchRequest(sweep, count=2, project="default"))[0].launch_id
        for _ in range(5):
            work_a_round()
        self.machine = Machine.objects.get(pk=running.pk)
        assert (self.machine.state, self.machine.problem) == ("running", "")
        self.ids |= {"machine": running.pk, "waiting": waiting.pk}
        self.key_line = private_key(self.owner, self.machine).splitlines()[3]

    def _add_alerts(self):
        """Nothing is ever sent: one channel takes no topic, and the one that is tested has no address to read."""
        address = encrypt("jsons://chat.invalid/secret-address")
        Channel.objects.create(name="chat", scheme="jsons", topics=[], encrypted_address=address)
        Channel.objects.create(name="unreadable", scheme="json", topics=["wait"], error="It cannot be read.")
        fields = {"name": AWKWARD, "cause": AWKWARD, "path": "/", "began_at": timezone.now(), "is_told": True}
        Incident.objects.create(topic="wait", key="1", **fields)

    def _add_belongings(self):
        owner = self.owner
        notify(owner.pk, key="own", title=f"secret-notice {AWKWARD}", text=AWKWARD, path="/", urgent=True)
        group = ApiClient(self.tokens["owner"]).post("/server-groups", json={"name": AWKWARD, "policy": "affinity"})
        public_key = self.machine.launch.ssh_public
        query = save_query(owner, f"secret-query {AWKWARD}", self.request)
        self.ids |= {
            "group": group.json()["id"],
            "notification": owner.notifications.get(key="own").pk,
            "query": query.pk,
            "query_signature": query.signature,
            "key": owner.ssh_keys.create(name=f"secret-key-name {AWKWARD}", public_key=public_key).pk,
            "token": owner.api_tokens.get().pk,
            "link": make_link(ensure_user("invited")).rsplit("/", 1)[1],
        }
        assert Node.objects.count() == 5

    def browser(self, person, **options):
        """With a session and a token, so that it is that person on pages and in the API alike."""
        if person == "nobody":
            return Client(**options)
        client = Client(headers={"Authorization": f"Bearer {self.tokens[person]}"}, **options)
        client.force_login(self.users[person])
        session = client.session
        export = {"request": self.request if person == "owner" else {}, "warnings": [], "back": ""}
        imported = {"machine_template": {"name": "new", "description": AWKWARD}}
        session["composer.held"] = [["export", "held", export], ["import", "held", imported]]
        session.save()
        return client

    def secrets_in(self, text, person):
        """The private words in the text that are not this person's to see."""
        readers = {
            "secret-password": (),
            "secret-address": (),
            "secret-orphan": ("admin",),
            "secret-template-script": ("admin",),
            "secret-template-env": ("admin",),
            "secret-env": ("owner",),
            "secret-command": ("owner", "admin"),
            "secret-script": ("owner", "admin"),
            "secret-log": ("owner", "admin"),
            "secret-token-of-owner": ("owner", "admin"),  # its name, which the audit trail has
            "secret-key-name": ("owner", "admin"),
            "secret-notice": ("owner",),
            "secret-query": ("owner", "admin"),  # its name, likewise
            self.key_line: ("owner",),
            **dict.fromkeys(self.tokens.values(), ()),
        }
        return [word for word, allowed in readers.items() if word in text and person not in allowed]


@contextmanager
def undone():
    """Rolls back what happens inside, and gives the statements that changed a row."""
    writes = []

    def note(execute, sql, params, many, context):
        result = execute(sql, params, many, context)
        changed = sql.startswith("INSERT") or (sql.startswith(("UPDATE", "DELETE")) and context["cursor"].rowcount)
        if changed and "django_session" not in sql:
            writes.append(sql)
        return result

    try:
        with transaction.atomic():
            with connection.execute_wrapper(note):
                yield writes
            transaction.set_rollback(True)
    finally:
        if writes:
            cache.forget()
