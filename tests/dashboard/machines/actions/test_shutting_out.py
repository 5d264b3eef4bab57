"""A disabled user's machines stop and keep their files, or else lose their keys."""

from dataclasses import replace

import pytest

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project, User
from dashboard.inventory.models import Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.actions.shutting_out import Fate, shut_out
from dashboard.machines.models import Machine, Run
from dashboard.notifications.models import Notification
from scheduler_core.model.source import PLAIN_PROCESS
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.registry import KINDS
from tests.clients import Filled

ALL = {"gpus": 2}


@pytest.fixture
def boss(api_as, admin):
    return api_as(admin)


@pytest.fixture
def pages(client_as, admin):
    return client_as(admin)


@pytest.fixture
def read(boss):
    return lambda machine: boss.get(f"/machines/{machine['id']}").json()


@pytest.fixture
def disable(boss, wait):
    def disable(active=False):
        boss.patch("/users/member", json={"active": active})
        wait(), wait(seconds=30), wait(seconds=1)

    return disable


@pytest.fixture
def heir(db):
    heir = ensure_user("heir")
    heir.ssh_keys.create(name="laptop", public_key=generate_key()[1])
    return heir


@pytest.fixture
def hand_over(pages, wait):
    def hand_over(machine, to="heir", owner="member"):
        path = f"/people/{User.named(owner).pk}/hand-over/"
        reply = pages.post(path, {"machine": machine["id"], "to": to}, follow=True)
        wait()
        return " ".join(map(str, reply.context["messages"]))

    return hand_over


def declare(**traits):
    with changing_fleet():
        Source.objects.update(declared_traits={"launches": True, **traits})


def keys_on(world, machine):
    """But for Nodeyard's own, which comes last."""
    return list(world.created_as[machine["attempt_id"]].public_keys[:-1])


def told(user):
    return list(Notification.objects.filter(user=user).order_by("pk").values_list("title", flat=True))


def test_a_machine_stops_with_its_files_whatever_its_own_ending_is(world, start, disable, read, wait):
    machine = start(scheduling={"max_run_duration": "1h", "instance_termination_action": "DELETE"})
    disable(), wait(hours=2)
    assert (read(machine)["state"], read(machine)["reason"]) == ("stopped", "disabled")
    assert world.machines == {machine["attempt_id"]: "stopped"}


def test_the_page_says_first_what_becomes_of_each_machine(world, start, launch, act, wait, pages, member, states):
    resting = start()
    act(resting, "stop"), wait()
    running, waiting = start(resources=ALL), launch(resources=ALL, wait=True)
    page = pages.get(f"/people/{member.pk}/disable/")
    assert [fate for _, fate, *_ in page.context["rows"]] == [Fate.CANCELLED, Fate.STOPS, Fate.STAYS]
    assert Fate.STOPS in page.text
    assert states(waiting, running, resting) == ["waiting", "running", "stopped"]
    pages.post(f"/people/{member.pk}/disable/"), wait(), wait(seconds=30)
    assert states(waiting, running, resting) == ["deleted", "stopped", "stopped"]
    assert "2 left" in pages.get("/people/").text


def test_one_that_waits_to_start_again_keeps_its_files_and_others_run_on(
    world, start, act, wait, boss, disable, states
):
    own = start(resources=ALL)
    act(own, "stop"), wait()
    other = boss.post("/machines", json={"resources": ALL}).json()["items"][0]
    assert act(own, "start", wait=True).json()["state"] == "waiting"
    disable()
    assert (states(own, other), world.machines[own["attempt_id"]]) == (["stopped", "running"], "stopped")


def test_a_spot_machine_runs_on_when_its_evictor_is_disabled(world, launch, boss, wait, disable, states):
    request = {"resources": ALL, "scheduling": {"provisioning_model": "SPOT"}}
    spot = boss.post("/machines", json=request).json()["items"][0]
    wait()
    evictor = launch(resources=ALL)
    disable(), wait(minutes=1)
    assert states(spot, evictor) == ["running", "deleted"]


def test_nobody_starts_it_until_its_owner_is_enabled(world, start, boss, disable, states):
    machine = start()
    disable()
    refusal = boss.post(f"/machines/{machine['id']}/start")
    assert (refusal.status_code, "hand it to someone else" in refusal.json()["detail"]) == (409, True)
    disable(active=True)
    assert states(machine) == ["stopped"]
    assert boss.post(f"/machines/{machine['id']}/start").status_code == 202


def test_a_user_who_was_disabled_before_the_upgrade_is_shut_out_too(world, start, wait, states):
    machine = start()
    User.objects.filter(username="member").update(is_active=False)
    shut_out(), wait(seconds=30)
    assert states(machine) == ["stopped"]


def test_its_notice_is_short_and_without_keys_and_enabling_withdraws_it(world, start, boss, wait, states):
    machine = start(scheduling={"notice": "15m"})
    boss.patch("/users/member", json={"active": False}), wait(), wait(seconds=1)
    assert (keys_on(world, machine), "In 30 s" in world.warnings[-1][1]) == ([], True)
    boss.patch("/users/member", json={"active": True}), wait(minutes=1)
    assert (states(machine), world.warnings[-1][1]) == (["running"], "")


def test_a_plain_process_and_one_about_to_be_deleted_get_no_notice(plain, start, boss, wait, states):
    expiring = start(scheduling={"max_run_duration": "1m", "notice": 0, "instance_termination_action": "DELETE"})
    wait(seconds=45), boss.patch("/users/member", json={"active": False}), wait()
    assert states(*plain, expiring) == ["stopped", "running", "stopped"]


def test_one_that_cannot_stop_loses_its_keys_and_is_put_before_the_admins(world, start, disable, states, admin):
    declare(can_stop=False)
    machine = start(machine={"name": "m"})
    keys = keys_on(world, machine)
    disable(), shut_out()
    assert (states(machine), keys_on(world, machine), told(admin)) == (["running"], [], ["m needs attention"])
    disable(active=True)
    assert (keys_on(world, machine), len(keys), told(admin)) == (keys, 1, [])


def test_a_vm_without_nodeyards_key_is_named_and_takes_no_new_owner(
    world, monkeypatch, start, pages, member, heir, hand_over
):
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], keys_by_login=True)), declare(can_stop=False)
    machine = start()
    Machine.objects.update(authorized_keys=[generate_key()[1]])
    assert Fate.KEEPS_KEYS in pages.get(f"/people/{member.pk}/disable/").text
    assert "cannot change hands" in hand_over(machine)


@pytest.fixture
def plain(world, member, start):
    ensure_user("member", "admin")
    machines = start(machine={"name": "bare"}), start()
    Machine.objects.filter(name="bare").update(runtime=PLAIN_PROCESS)
    return machines


def test_demoting_an_admin_asks_first_and_stops_only_their_plain_processes(plain, pages, member, wait, states, act):
    question = pages.post(f"/people/{member.pk}/", {"role": "member"})
    assert ("<li>bare</li>" in question.text, User.named("member").role) == (True, "admin")
    pages.post(f"/people/{member.pk}/", Filled(question).data), wait()
    assert (states(*plain), act(plain[0], "start").status_code) == (["stopped", "running"], 409)


@pytest.mark.parametrize(
    ("edit", "ends"), [({"role": "member"}, ["stopped", "running"]), ({"is_active": ""}, ["stopped"] * 2)]
)
def test_the_admins_form_for_a_user_asks_first_too(plain, pages, member, wait, states, edit, ends):
    path = f"/admin/accounts/user/{member.pk}/change/"
    question = pages.post(path, Filled(pages.get(path)).data | edit)
    shut_out(), wait()
    assert (f"bare: {Fate.STOPS}" in question.text, states(*plain)) == (True, ["running"] * 2)
    assert pages.post(path, Filled(question).data | edit).status_code == 302
    shut_out(), wait(seconds=30)
    assert states(*plain) == ends


def test_a_machine_that_is_handed_over_runs_on_with_only_its_new_owners_keys(
    world, api, wait, read, heir, member, hand_over, disable
):
    reply = api.post("/machines", json={"count": 2, "machine": {"name": "m"}})
    wait()
    given, kept = map(read, reply.json()["items"])
    assert hand_over(given) == "m-1 now belongs to heir."
    assert keys_on(world, given) == [heir.ssh_keys.get().public_key] != keys_on(world, kept)
    assert [api.get(f"/machines/{one['id']}/key").status_code for one in (given, kept)] == [403, 200]
    assert (told(heir), told(member)) == (["m-1 is now yours"], ["admin handed m-1 to heir"])
    disable()
    assert [(read(one)["owner"], read(one)["state"]) for one in (given, kept)] == [
        ("heir", "running"),
        ("member", "stopped"),
    ]


def test_the_new_owner_starts_a_stopped_one_and_gets_a_key_of_their_own(world, start, disable, hand_over, api_as, wait):
    machine, api = start(), api_as(ensure_user("keyless"))
    old_keys = keys_on(world, machine)
    disable(), hand_over(machine, to="keyless")
    assert api.post(f"/machines/{machine['id']}/start").status_code == 202
    wait()
    assert "PRIVATE KEY" in api.get(f"/machines/{machine['id']}/key").text
    assert [key in old_keys for key in keys_on(world, machine)] == [False]


def test_hours_stay_with_who_had_it_and_the_last_word_is_true(world, start, wait, heir, hand_over):
    machine = start(machine={"name": "m"})
    wait(hours=2), hand_over(machine), wait(hours=1), hand_over(machine, to="admin", owner="heir")
    spans = [(run.owner.username, run.ended_at and (run.ended_at - run.began_at).seconds) for run in Run.objects.all()]
    assert set(spans) == {("member", 7200), ("heir", 3600), ("admin", None)}
    assert told(heir) == ["admin handed m to admin"]


def test_a_waiting_machine_starts_for_its_new_owner(world, start, launch, heir, hand_over, disable, read):
    start(resources=ALL)
    waiting = launch(resources=ALL, wait=True)
    hand_over(waiting), disable()
    assert (read(waiting)["owner"], read(waiting)["state"]) == ("heir", "running")


def test_it_goes_only_to_someone_who_could_have_it(world, start, read, heir, viewer, hand_over, api_as):
    machine = start(resources={"gpus": 1})
    api_as(heir).post("/machines", json={"resources": {"gpus": 1}})
    ensure_user("outsider").projects.clear()
    Project.objects.update(max_gpus_per_member=1)
    causes = {"viewer": "may not launch", "outsider": "not in the project", "nobody": "no user", "heir": "each member"}
    assert {to: cause for to, cause in causes.items() if cause not in hand_over(machine, to)} == {}
    assert "belongs to member by now" in hand_over(machine, "admin", owner="heir")
    assert read(machine)["owner"] == "member"


def test_a_plain_process_goes_only_to_an_admin(plain, heir, hand_over):
    assert "only an admin may have it" in hand_over(plain[0])
    assert hand_over(plain[0], to="admin") == "bare now belongs to admin."


@pytest.mark.parametrize(
    ("role", "mount", "is_refused"),
    [("member", "/data/{user}:/work", True), ("admin", "/home:/home", True), ("member", "/sets:/sets:ro", False)],
)
def test_a_member_inherits_no_mount_that_they_could_not_launch_with(
    world, member, start, heir, pages, read, role, mount, is_refused
):
    ensure_user("member", role)
    machine = start()
    Machine.objects.update(source=Source.objects.create(name="here", kind="local", config={"mounts": [mount]}))
    pages.post(f"/people/{member.pk}/hand-over/", {"machine": machine["id"], "to": "heir"})
    assert read(machine)["owner"] == ("member" if is_refused else "heir")
