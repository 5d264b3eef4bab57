"""Every real kind's form, sent as a browser does it. No source is read or tested here, so nothing is dialled."""

import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.utils import timezone

from dashboard.accounts.models import Project
from dashboard.inventory.models import Source
from dashboard.inventory.sources import add_source
from dashboard.inventory.stored_settings import secret_names
from scheduler_core.providers.registry import KINDS
from tests.clients import Filled
from tests.rigs.clouds.gce import key_file

NOWHERE = "https://127.0.0.1:9"
GUID = "0b0e7c1e-5d0b-4c53-9d2e-3f6c1c1f0a11"
PEM, KEY = serialization.Encoding.PEM, Ed25519PrivateKey.generate()
KEY_TEXT = KEY.private_bytes(PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()).decode()
NAME = x509.Name.from_rfc4514_string("CN=lab")
CERTIFICATE = x509.CertificateBuilder(NAME, NAME, KEY.public_key(), 1, timezone.now(), timezone.now()).sign(KEY, None)
HOST = {
    "mounts": ["/data/{user}:/data", "/my sets:/sets:ro"],
    "default_cpus": 0.123456789012,
    "default_memory_gib": 1.125,
    "reserved_cpus": 0,
    "jump_host": "lab@127.0.0.1:9",
    "first_port": 21000,
    "listen_address": "::1",
}
CLOUD = {"ssh_networks": [], "allowed_permission_sets": ["ci@example.org,scopes=storage-ro"], "endpoint_url": NOWHERE}
SETTINGS = {
    "local": HOST,
    "ssh": HOST
    | {
        "hosts": ["lab@127.0.0.1:9", "[::1]:9"],
        "login": "lab",
        "private_key": KEY_TEXT,
        "runtime": "podman",
    },
    "slurm": {"host": "lab@127.0.0.1:9", "private_key": KEY_TEXT, "scontrol": "/opt/slurm/bin/scontrol"},
    "kubernetes": {
        "kubeconfig": f"current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n"
        f"clusters: [{{name: c, cluster: {{server: '{NOWHERE}'}}}}]\n"
        "users: [{name: u, user: {token: dummy-token}}]",
        "tolerations": ["dedicated=lab:NoSchedule"],
        "first_port": 30000,
        "last_port": 30010,
    },
    "openstack": {
        "clouds_yaml": f"clouds:\n  lab:\n    auth:\n      auth_url: {NOWHERE}\n      username: lab\n"
        "      password: dummy-password\n"
        "      project_name: lab\n      user_domain_name: a\n      project_domain_name: a",
        "security_groups": ["ssh, and ping"],
        "shared_disk": True,
        "ca_certificate": CERTIFICATE.public_bytes(PEM).decode(),
    },
    "aws": CLOUD
    | {"access_key_id": "dummy", "secret_access_key": "dummy-secret", "session_token": "dummy-token"}
    | {"public_address": False, "regions": ["eu-west-1a", "us-west"], "image_owners": ["012345678901"]},
    "gcp": CLOUD | {"service_account_key": key_file(), "token_url": NOWHERE, "manage_firewall": False},
    "azure": CLOUD
    | {"regions": ["West US 2", "eu-west"], "subscription_id": GUID, "resource_group": "lab", "tenant_id": GUID}
    | {"client_id": GUID, "client_secret": "dummy-secret", "authority_url": NOWHERE},
    "threefold": {"network": "qa", "twin_id": 4_000_000_000, "proxy_url": NOWHERE},
    "prices": {"providers": ["aws", "gcp"], "catalog_url": NOWHERE},
}


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.reader])
def test_a_form_shows_no_secret_and_changes_nothing_when_saved_untouched(client_as, api_as, admin, kind):
    projects = [Project.default().name] if KINDS[kind].launcher else []
    source = add_source("lab", kind, SETTINGS[kind], projects=projects, sync_seconds=90)
    browser, before = client_as(admin), api_as(admin).get("/sources/lab").json()
    page = browser.get("/sources/lab/settings/")
    for name in secret_names(source.provider.config) & SETTINGS[kind].keys():
        assert max(SETTINGS[kind][name].split(), key=len).strip("'\"}]") not in page.text + json.dumps(before)
    assert browser.post("/sources/lab/settings/", Filled(page).data).status_code == 302
    assert api_as(admin).get("/sources/lab").json() == before
    assert Source.objects.get().settings == source.settings


def test_a_secret_that_was_typed_by_mistake_can_be_taken_back(lab, client_as, admin):
    browser, form = client_as(admin), {"name": "lab", "hosts": "a", "key": "the-key", "passphrase": "a-mistake"}
    page = browser.post("/sources/add/ssh/", form | {"test": "1"})
    assert 'name="remove_passphrase"' in page.text
    page = browser.post("/sources/add/ssh/", Filled(page).data | {"remove_passphrase": "on", "test": "1"})
    browser.post("/sources/add/ssh/", Filled(page).data)
    assert list(Source.objects.get().settings.secret_texts()) == ["the-key", ""]
