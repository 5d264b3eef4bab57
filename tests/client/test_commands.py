"""The commands that only call the API, on simulated machines of the real server."""

import json
import stat
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from dashboard.accounts.models import AuditEntry, Project
from dashboard.accounts.tokens import make_token
from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from tests.fixtures import host
from tests.programs import need
from tests.rigs.ports import free_port

MANIFEST = """
projects:
  vision: {max_gpus: 4, max_lifetime: 1d, max_booking_ahead: 14d, max_booked_gpu_hours: 200}
node_templates:
  tenant: {region: europe-west1, node_type_flexibility: {cpus: 60}}
templates:
  train:
    request: {resources: {gpus: 2}}
"""


def test_a_machine_goes_through_its_life(laptop, load):
    load("lab", host("[red]a", gpus=2))
    assert "[red]a" in laptop.output_of("nodes")
    [machine] = json.loads(laptop.output_of("launch", "box", "--gpus", "2", "--for", "1h", "--json"))
    assert (machine["state"], machine["resources"]["gpus"]) == ("running", 2)
    assert json.loads(laptop.output_of("nodes", "--json"))[0]["free"]["gpus"] == 0
    assert machine["id"] in laptop.output_of("list")
    assert json.loads(laptop.output_of("extend", "box", "2h", "--json"))[0]["expires_at"] > machine["expires_at"]
    full = laptop.nyard("launch", "--gpus", "1")
    assert (full.returncode, full.stdout) == (3, "")
    assert "stopped" in laptop.output_of("stop", "box")
    [machine] = json.loads(laptop.output_of("start", "box", "--gpus", "0", "--json"))
    assert (machine["state"], machine["resources"].get("gpus", 0)) == ("running", 0)
    assert "deleted" in laptop.output_of("delete", "box")
    assert laptop.output_of("list", "--json") == "[]\n"


def test_a_booking_is_made_and_shown_on_the_laptops_clock(laptop, load):
    need("ssh")
    load("lab", host("a", gpus=1))
    start = (datetime.now(ZoneInfo("Asia/Tokyo")) + timedelta(days=3)).replace(hour=9, minute=0)
    shown, asked = f"{start:%a %b %d} 09:00", ["--gpus", "1", "--starts-at", f"{start:%A} 9:00", "--until", "18:00"]
    laptop.env["TZ"] = "Asia/Tokyo"
    assert f"booked from {shown}" in laptop.output_of("launch", "later", *asked)
    assert f"can be promised is {start:%a %b %d} 18:00" in laptop.nyard("launch", *asked).stderr
    assert f"later is booked from {shown}" in laptop.nyard("ssh", "later").stderr
    swept = laptop.output_of(
        "launch", "s", "--gpus", "1", "--for", "1h", "--count", "2", "--one-by-one", "-d", "--json"
    )
    assert [machine["node"] is None for machine in json.loads(swept)] == [False, True]
    laptop.output_of("start", "s-1")  # which waits until it runs
    assert "would delay" in laptop.nyard("extend", "s-1", "5d").stderr
    laptop.output_of("extend", "s-1", "5d", "--force")


def test_a_wait_that_ends_in_another_state_is_a_failure(laptop, load):
    load("lab", host("a", gpus=1))
    laptop.output_of("launch", "first", "--gpus", "1", "--detach")
    with laptop.start_nyard("launch", "second", "--gpus", "1", "--queue") as second:
        assert second.stderr.readline().startswith("second is waiting.")
        laptop.output_of("delete", "second")
        assert second.wait(60) == 1
        assert "nyard: second is deleted." in second.stderr.read()


def test_a_name_means_one_machine_of_my_own(laptop, load, admin, member):
    load("lab", host("a"))
    twins = [launch(admin, LaunchRequest({"machine": {"name": "twin"}}))[0] for _ in range(2)]
    launch(member, LaunchRequest({"machine": {"name": "theirs"}}))
    ambiguous = laptop.nyard("delete", "twin")
    assert ambiguous.returncode == 1
    assert all(str(twin.id) in ambiguous.stderr for twin in twins)
    assert "You have no machine named theirs." in laptop.nyard("delete", "theirs").stderr
    assert not Machine.objects.filter(state__in=["deleting", "deleted"]).exists()
    completing = "import sys; sys.argv[0] = 'nyard'; from nyard.main import main; main()"
    words = {"_NYARD_COMPLETE": "complete_bash", "COMP_WORDS": "nyard ssh t", "COMP_CWORD": "2"}
    assert laptop.run(sys.executable, "-c", completing, **words).stdout.split() == ["twin"]


def test_login_trusts_a_private_authority_and_keeps_the_token_for_that_server_alone(new_laptop, proxy, admin, tmp_path):
    url, token = f"https://127.0.0.1:{proxy.port}", make_token(admin, "laptop")
    saved = new_laptop.home / ".config/nyard/login.json"
    assert "SSL_CERT_FILE" in new_laptop.nyard("login", url, input=token).stderr
    new_laptop.env["SSL_CERT_FILE"] = str(tmp_path / "fullchain.pem")
    assert "does not accept the token" in new_laptop.nyard("login", url, input="wrong").stderr
    assert "redirects to" in new_laptop.nyard("login", f"http://127.0.0.1:{proxy.plain_port}", input=token).stderr
    assert not saved.exists()
    assert "as admin" in new_laptop.output_of("login", f"{url}/accounts/profile/#client", input=f"{token}\r\n")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    refused = new_laptop.nyard("tunnel", "00000000-0000-0000-0000-000000000000")
    assert "no such machine" in refused.stderr
    elsewhere = new_laptop.nyard("list", NODEYARD_URL=f"http://127.0.0.1:{free_port()}")
    assert "Set NODEYARD_TOKEN too" in elsewhere.stderr


def test_apply_changes_what_differs_and_nothing_if_an_entry_is_refused(laptop, laptop_of, member):
    def outcomes(text, *options):
        return [line.partition(": ")[2] for line in laptop.output_of("apply", "-", *options, input=text).splitlines()]

    theirs, entries = laptop_of(member), AuditEntry.objects.count()
    assert outcomes(MANIFEST, "--dry-run") == ["would be created"] * 3
    refused = laptop.nyard("apply", "-", input=MANIFEST.replace("{gpus: 2}", "{gpu: 2}"))
    assert (refused.returncode, refused.stderr.partition(":")[0]) == (1, "template train")
    assert "Only admins" in theirs.nyard("apply", "-", input=MANIFEST).stderr
    assert (AuditEntry.objects.count(), Project.objects.filter(name="vision").count()) == (entries, 0)
    assert outcomes(MANIFEST) == ["created"] * 3
    edited = MANIFEST.replace("1d", "24h").replace("gpus: 2", "gpus: 1")
    assert outcomes(edited) == ["unchanged", "unchanged", "changed (request)"]
    assert (AuditEntry.objects.count(), MachineTemplate.objects.get(name="train").gpus) == (entries + 4, 1)
