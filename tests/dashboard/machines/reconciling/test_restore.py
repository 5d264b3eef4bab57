"""A restore ends nothing on the word of an old record."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.apps import apps
from django.db import transaction
from django.utils import timezone

from dashboard.accounts.models import AuditEntry, Project
from dashboard.base.bulk import insert_many
from dashboard.fleet import cache
from dashboard.inventory.models import Claim, Node, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.restoring import doubt_records
from dashboard.notifications.models import Notification
from scheduler_core.model.observation import RunSize
from scheduler_core.providers.protocol import ProviderError
from tests.fixtures import host, orphan_scan

ONE_GPU, TWO_GPUS = {"gpus": 1}, {"gpus": 2}
AN_HOUR = {"max_run_duration": "1h"}
THEN_DELETED = AN_HOUR | {"instance_termination_action": "DELETE"}


@pytest.fixture
def back_up(db):
    """Returns the function that restores. The provider, which is not in the database, carries on meanwhile."""

    def back_up():
        models = [*apps.get_app_config("machines").get_models(), Claim]
        rows, draining = [list(model.objects.all()) for model in models], list(Node.objects.filter(draining=True))

        def restore():
            with transaction.atomic():
                for model in models:
                    model.objects.all().delete()
                for some in rows:
                    insert_many(some, keep_ids=True)
            Node.objects.filter(pk__in=[node.pk for node in draining]).update(draining=True)
            Notification.objects.all().delete()
            cache.forget()
            doubt_records()

        return restore

    return back_up


@pytest.fixture
def found(read, world):
    """Its state, what is left undecided, and what its provider has."""

    def found(machine):
        now = read(machine)
        return now["state"], now["undecided"], world.machines.get(machine["attempt_id"], "absent")

    return found


@pytest.mark.parametrize("restored_after", [{"minutes": 30}, {"hours": 2}])
@pytest.mark.parametrize(("scheduling", "undecided"), [(THEN_DELETED, "delete"), (AN_HOUR, "stop")])
def test_a_machine_that_was_extended_since_outlives_its_old_limit(
    world, start, act, wait, back_up, found, free, member, admin, restored_after, scheduling, undecided
):
    machine = start(resources=ONE_GPU, scheduling=scheduling)
    restore = back_up()
    act(machine, "extend", by="7d"), wait(**restored_after)
    restore(), wait(), wait(hours=1), wait(days=30)
    assert (found(machine), free()["gpus"]) == (("running", undecided, "running"), 1)
    told = Notification.objects.filter(title=f"{machine['name']} needs a decision")
    assert sorted(told.values_list("user__username", flat=True)) == ["admin", "member"]


def test_a_kept_machine_gets_a_whole_limit_which_then_holds(world, start, act, wait, back_up, found):
    machine = start(scheduling=THEN_DELETED)
    back_up()(), wait(hours=2)
    assert act(machine, "extend", by="1h").status_code == 409
    assert [act(machine, "keep").status_code for _ in range(2)] == [202, 202]
    wait(minutes=59)
    assert (found(machine), AuditEntry.objects.filter(action="kept machine").count()) == (
        ("running", None, "running"),
        1,
    )
    wait(minutes=2), wait(seconds=1)
    assert found(machine) == ("deleted", None, "absent")


@pytest.fixture
def before_a_booking(world, start, launch, end, wait, back_up):
    """A machine that a restore has left undecided, and a booking that starts in 20 minutes."""

    def before_a_booking(scheduling, booked_gpus=2):
        first = start(resources=ONE_GPU)
        machine = start(resources=ONE_GPU, scheduling=scheduling)
        end(first)  # which leaves the booking the other card
        starts_at = (timezone.now() + timedelta(minutes=90)).isoformat()
        booking = launch(resources={"gpus": booked_gpus}, scheduling=AN_HOUR, starts_at=starts_at, policy="first_fit")
        back_up()(), wait(minutes=70)
        return machine, booking

    return before_a_booking


@pytest.mark.parametrize("booking_is_kept_first", [True, False])
def test_a_kept_machine_ends_before_a_booking_of_its_card(
    before_a_booking, act, wait, read, states, booking_is_kept_first
):
    machine, booking = before_a_booking(AN_HOUR)
    for one in (booking, machine) if booking_is_kept_first else (machine, booking):
        assert act(one, "keep").status_code == 202
        wait()
    assert (read(machine)["expires_at"], read(booking)["in_doubt"]) == (booking["starts_at"], False)
    wait(minutes=20)
    assert states(machine, booking) == ["stopped", "running"]


def test_the_button_promises_no_more_time_than_a_booking_may_leave(before_a_booking, client_as, member):
    machine, _ = before_a_booking(AN_HOUR)
    assert ">Keep it for up to 1 h</button>" in client_as(member).get(f"/machines/{machine['id']}/").text


def test_a_booking_of_another_card_leaves_a_kept_machine_its_whole_limit(before_a_booking, act):
    machine, _ = before_a_booking(AN_HOUR, booked_gpus=1)
    act(machine, "keep")
    assert Machine.objects.get(pk=machine["id"]).expires_at == timezone.now() + timedelta(hours=1)


@pytest.mark.parametrize(("scheduling", "minutes", "undecided"), [(THEN_DELETED, 0, "delete"), (AN_HOUR, 25, "stop")])
def test_keeping_is_refused_where_a_booking_would_take_its_files_or_all_its_time(
    before_a_booking, act, wait, found, scheduling, minutes, undecided
):
    machine, booking = before_a_booking(scheduling)
    wait(minutes=minutes)
    refused = act(machine, "keep").json()
    assert (refused["code"], booking["name"] in refused["detail"]) == ("would_delay", True)
    assert found(machine) == ("running", undecided, "running")


def test_keeping_stays_within_the_projects_limits(world, start, act, wait, back_up, found):
    machine = start(scheduling=AN_HOUR)
    back_up()(), wait(hours=2)
    Project.objects.update(max_lifetime_seconds=3600)
    assert (act(machine, "keep").json()["code"], found(machine)) == ("over_limit", ("running", "stop", "running"))


def test_an_extension_after_the_restore_confirms_the_limit(world, start, act, wait, back_up, found):
    machine = start(scheduling=AN_HOUR)
    back_up()(), wait()
    act(machine, "extend", by="1h"), wait(hours=2), wait(seconds=1)
    assert found(machine) == ("stopped", None, "stopped")


def test_a_restart_after_a_crash_does_not_make_an_old_limit_true(world, start, wait, back_up, found):
    machine = start(scheduling=THEN_DELETED)
    back_up()(), wait(hours=2)
    world.machines[machine["attempt_id"]] = "stopped"
    wait(seconds=11), wait(seconds=1), wait(days=1)
    assert (found(machine), world.attempts[machine["attempt_id"]].expires_at) == (
        ("running", "delete", "running"),
        None,
    )


def test_a_machine_that_was_started_since_runs_on_and_holds_its_capacity(world, start, act, wait, back_up, found, free):
    machine = start(resources=ONE_GPU)
    act(machine, "stop"), wait()
    restore = back_up()
    act(machine, "start"), wait()
    restore()
    assert free()["gpus"] == 1  # already before it is looked at
    wait(), wait(hours=1)
    assert (found(machine), free()["gpus"]) == (("running", "stop", "running"), 1)
    act(machine, "stop"), wait()
    assert (found(machine), free()["gpus"]) == (("stopped", None, "stopped"), 2)


def test_one_that_was_started_since_on_another_card_leaves_no_card_looking_free(world, start, act, wait, back_up, free):
    machine = start(resources=ONE_GPU)
    act(machine, "stop"), wait()
    assert start(resources=ONE_GPU)["gpu_cards"] == machine["gpu_cards"]
    restore = back_up()
    assert act(machine, "start").status_code == 202
    wait(), restore(), wait()
    assert free()["gpus"] == 0


@pytest.mark.parametrize("was_stopped", [False, True])
def test_one_that_runs_at_another_size_holds_that(real_nodes, start, act, wait, back_up, free, read, was_stopped):
    node = host("n0", gpus=3)
    cards = tuple(replace(gpu, device_id=f"GPU-{index}") for index, gpu in enumerate(node.gpus))
    world = real_nodes(replace(node, gpus=cards))
    machine = start(resources=ONE_GPU)
    usual = read(machine)["resources"]
    if was_stopped:
        act(machine, "stop"), wait()
    restore = back_up()
    act(machine, "start"), wait()
    world.report = {"size": RunSize(3, 5, ("GPU-1", "GPU-2"))}
    restore(), wait()
    held = usual | {"cpus": 3, "memory_gib": 5, "gpus": 2}
    assert (read(machine)["gpu_cards"], read(machine)["resources"], free()["gpus"]) == ([1, 2], held, 1)
    act(machine, "stop"), wait()
    assert read(machine)["resources"] == usual


def test_machines_that_are_as_their_records_say_ask_nobody(world, start, act, wait, back_up, found, free):
    running, stopped = start(resources=ONE_GPU), start(resources=ONE_GPU)
    act(stopped, "stop"), wait()
    back_up()(), wait(), wait(days=1)
    assert (found(running), found(stopped)) == (("running", None, "running"), ("stopped", None, "stopped"))
    assert (free()["gpus"], Notification.objects.count(), act(stopped, "start").status_code) == (1, 0, 202)


def test_one_that_was_stopped_since_stays_stopped_and_one_that_was_deleted_is_lost(
    world, start, act, end, wait, back_up, found, read, free
):
    stopped, deleted = start(resources=ONE_GPU, scheduling=THEN_DELETED), start(resources=ONE_GPU)
    restore = back_up()
    act(stopped, "stop"), end(deleted), wait(hours=2)
    restore(), wait(), wait(seconds=1), wait(days=1)
    assert (found(stopped), read(deleted)["reason"], free()["gpus"]) == (("stopped", None, "stopped"), "lost", 2)


def test_one_that_waited_and_has_run_since_is_not_launched_again_and_its_files_are_an_orphan(
    world, start, end, wait, back_up, read
):
    holder, waiting = start(resources=TWO_GPUS), start(resources=TWO_GPUS, wait=True)
    restore = back_up()
    end(holder), wait(seconds=1)
    has_run = {read(waiting)["attempt_id"]: "running"}
    restore(), wait(), wait(hours=1), orphan_scan()
    assert (read(waiting)["state"], read(waiting)["undecided"], world.machines) == ("waiting", "launch", has_run)
    end(waiting), orphan_scan()
    assert (world.machines, [orphan.attempt_id for orphan in Source.objects.get().orphans.all()]) == (
        has_run,
        [*has_run],
    )


def test_keeping_one_waiting_machine_puts_its_whole_launch_back_in_line(
    world, start, act, end, wait, back_up, dispatched
):
    holder, waiting = start(resources=TWO_GPUS), start(resources=ONE_GPU, count=2, wait=True)
    back_up()(), wait(), end(holder), wait(minutes=1)
    assert world.machines == {}
    assert ("admit_when_changed", None, 0) in dispatched(lambda: act(waiting, "keep"))
    wait(seconds=1)
    assert list(world.machines.values()) == ["running"] * 2


def test_one_that_was_starting_is_never_deleted_for_its_timeout_nor_made_again(
    world, launch, end, wait, back_up, found
):
    ran, cancelled = launch(), launch()
    restore = back_up()
    wait(), end(cancelled), wait(hours=1)
    world.machines[ran["attempt_id"]], world.stalled = "starting", {"create"}  # it is rebooting, and slowly
    restore(), wait(), wait(hours=1), wait(seconds=1)
    assert (found(ran), found(cancelled)) == (("stopped", None, "stopped"), ("waiting", "launch", "absent"))
    world.machines[cancelled["attempt_id"]] = "running"  # its host was out of reach
    orphan_scan()
    assert found(cancelled)[2] == "running"


@pytest.mark.parametrize("presence", ["running", "stopped"])
def test_a_delete_that_never_happened_is_put_to_its_owner(world, start, api, end, wait, back_up, found, presence):
    machine = start()
    api.delete(f"/machines/{machine['id']}")
    world.machines[machine["attempt_id"]] = presence
    back_up()(), wait(), wait(hours=1), back_up()(), wait()
    assert found(machine) == (presence, "delete", presence)
    end(machine)
    assert found(machine) == ("deleted", None, "absent")


def test_an_eviction_that_was_under_way_is_called_off(world, start, wait, back_up, found, read):
    spot = start(resources=TWO_GPUS, scheduling={"provisioning_model": "SPOT", "instance_termination_action": "DELETE"})
    standard = start(resources=TWO_GPUS)
    back_up()(), wait(), wait(hours=1)
    assert (found(spot), read(standard)["undecided"]) == (("running", None, "running"), "launch")


def test_a_drain_that_may_be_over_stops_nothing(world, start, act, api_as, admin, on_node, wait, back_up, found):
    machine = start(scheduling={"on_host_maintenance": "TERMINATE"})
    api_as(admin).post(f"/nodes/{machine['node']['id']}/drain")
    back_up()(), wait(), wait(hours=1)
    assert "being drained" in act(machine, "keep").json()["detail"]
    assert found(machine) == ("running", "stop", "running")
    on_node("undrain"), act(machine, "keep"), wait(hours=1)
    assert found(machine) == ("running", None, "running")


def test_nothing_is_done_while_the_provider_cannot_say(world, start, act, wait, back_up, found):
    expired, stopped = start(scheduling=THEN_DELETED), start()
    act(stopped, "stop"), wait()
    world.fail_before["observe"] = ProviderError("No route.")
    back_up()(), wait(hours=2), wait(minutes=1)
    assert (found(expired), act(stopped, "start").status_code) == (("running", None, "running"), 409)


def test_an_orphan_that_an_admin_had_asked_to_delete_is_asked_about_again(world, api_as, admin, back_up):
    world.machines["stranger"] = "running"
    orphan_scan(), api_as(admin).delete("/sources/lab/orphans/stranger")
    back_up()(), orphan_scan()
    assert world.machines == {"stranger": "running"}


def test_the_pages_put_the_question_to_the_owner_and_the_admins(load, start, wait, back_up, client_as, member, viewer):
    load("lab", host("n0"))
    machine, other = start(scheduling=THEN_DELETED), start()
    back_up()(), wait(hours=2)
    owner, page = client_as(member), f"/machines/{machine['id']}/"
    listed = owner.get("/machines/?show=undecided").text
    assert (machine["name"] in listed, other["name"] in listed) == (True, False)
    assert [f"{page}keep/" in one.get(page).text for one in (owner, client_as(viewer))] == [True, False]
    assert 'id="undecided"' not in owner.post(f"{page}keep/", follow=True).text


def test_a_limit_that_the_provider_enforces_is_not_promised_anew(world, start, act, wait, back_up, read):
    with changing_fleet():
        Source.objects.update(declared_traits={"launches": True, "can_extend": False})
    machine = start(scheduling=THEN_DELETED)
    act(machine, "stop"), wait()
    restore = back_up()
    act(machine, "start"), wait()
    world.report, true_end = {"launched_at": timezone.now()}, read(machine)["expires_at"]
    wait(minutes=40), restore(), wait()
    assert (act(machine, "keep").json()["undecided"], read(machine)["expires_at"]) == (None, true_end)
