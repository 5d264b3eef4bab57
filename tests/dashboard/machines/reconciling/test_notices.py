"""The warning before each ending that Nodeyard causes, as the machine's provider is handed it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.base.transactions import writing
from dashboard.inventory.models import Claim
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import Event, Machine
from scheduler_core.lifecycle.states import Reason
from scheduler_core.providers.protocol import ProviderError

ALL = {"gpus": 2}
HOUR_WITH_NOTICE = {"max_run_duration": "1h", "notice": "5m"}
SPOT = {"provisioning_model": "SPOT", "notice": "15m"}


@pytest.fixture
def heard(world):
    return lambda: [text for _, text in world.warnings]


def held_for(machine):
    return round(Claim.objects.get(pk=machine["id"]).ends_at - timezone.now().timestamp())


def give_notice(machine, reason):
    with writing():
        change = MachineChange(Machine.objects.get(pk=machine["id"]))
        change.give_notice(reason)
        save_changes([change])


@pytest.mark.parametrize(("action", "end", "fate"), [("STOP", "stopped", "keeps"), ("DELETE", "deleted", "with")])
def test_a_time_limit_is_announced_before_it_and_is_kept(heard, start, wait, states, action, end, fate):
    machine = start(scheduling=HOUR_WITH_NOTICE | {"instance_termination_action": action})
    wait(minutes=54, seconds=59)
    assert heard() == []
    wait(seconds=1), wait(minutes=4, seconds=59)
    [text] = heard()
    assert (text.startswith("Its time limit is near. In 5 min, at "), text.endswith(f"{fate} its files.")) == (
        True,
    ) * 2
    assert (states(machine), held_for(machine)) == (["running"], 1)
    wait(seconds=1)
    assert states(machine) == [end]


def test_an_extension_withdraws_it_and_the_new_limit_is_announced_in_turn(heard, start, wait, act):
    machine = start(scheduling=HOUR_WITH_NOTICE)
    wait(minutes=56), act(machine, "extend", by="1h"), wait()
    assert heard()[1:] == [""]
    wait(minutes=59)
    assert "In 5 min" in heard()[2]


def test_a_drain_waits_for_the_notice_and_an_undrain_withdraws_it(heard, start, wait, on_node, read, states):
    machine = start(resources=ALL, scheduling={"notice": "2m", "automatic_restart": False})
    on_node("drain"), wait(seconds=119)
    assert (states(machine), "drained. In 2 min" in heard()[0]) == (["running"], True)
    on_node("undrain"), wait(minutes=5)
    assert (states(machine), heard()[1:], Claim.objects.get().ends_at) == (["running"], [""], None)
    on_node("drain"), wait(minutes=2)
    assert (read(machine)["state"], read(machine)["reason"]) == ("stopped", "maintenance")


def test_a_users_stop_and_a_notice_of_zero_wait_for_nothing(heard, start, act, on_node, states):
    stopped = start(resources={"gpus": 1}, scheduling={"notice": "15m"})
    hasty = start(resources={"gpus": 1}, scheduling={"notice": 0, "automatic_restart": False})
    act(stopped, "stop"), on_node("drain")
    assert (states(stopped, hasty), heard()) == (["stopped", "stopped"], [])


def test_a_long_notice_does_not_time_out_the_launch_that_waits_for_it(world, start, wait, states):
    spot = start(resources=ALL, scheduling=SPOT)
    standard = start(resources=ALL, machine={"timeouts": {"create": "1m"}})
    assert Machine.objects.get(pk=standard["id"]).expected_at == timezone.now() + timedelta(minutes=15)
    start(), wait(minutes=14, seconds=59)
    assert (states(spot, standard), held_for(spot)) == (["running", "waiting"], 1)
    wait(seconds=1), wait(seconds=1)
    assert states(spot, standard) == ["stopped", "running"]


@pytest.mark.parametrize(("action", "seconds_left"), [("STOP", 60), ("DELETE", 900)])
def test_an_eviction_takes_over_a_notice_and_starts_it_anew_if_files_would_go(heard, start, wait, action, seconds_left):
    spot = start(resources=ALL, scheduling=SPOT | {"instance_termination_action": action})
    give_notice(spot, Reason.IDLE), wait(), wait(minutes=14), start(resources=ALL)
    give_notice(spot, Reason.IDLE), give_notice(spot, Reason.PREEMPTED), wait()
    assert (held_for(spot), len(heard()), "standard machine" in heard()[1]) == (seconds_left, 2, True)


def test_after_an_outage_the_earlier_ending_decides_about_its_files(world, start, wait, read):
    machine = start(scheduling=HOUR_WITH_NOTICE | {"instance_termination_action": "DELETE"})
    give_notice(machine, Reason.IDLE), wait(hours=2)
    assert (read(machine)["state"], read(machine)["reason"]) == ("stopped", "idle")


def test_one_that_cannot_be_told_is_tried_again_takes_keys_and_ends_on_time(world, heard, start, wait, member, states):
    machine = start(scheduling=HOUR_WITH_NOTICE)
    world.fail_before["warn"] = ProviderError("No route.")
    wait(minutes=1), wait(minutes=54)
    member.ssh_keys.create(name="new", public_key="ssh-ed25519 AAAA"), wait(seconds=0.5), wait(seconds=0.5)
    assert "ssh-ed25519 AAAA" in world.created_as[machine["attempt_id"]].public_keys
    world.mend(), wait(seconds=9)
    assert ("In 4 min 50 s" in heard()[0], Event.objects.filter(title__contains="not reached").count()) == (True, 1)
    wait(minutes=4, seconds=50)
    assert states(machine) == ["stopped"]


def test_a_notice_keeps_its_id_while_its_words_count_down_and_the_next_has_another(world, start, wait, act):
    machine, tries = start(scheduling=HOUR_WITH_NOTICE), []

    def warn(attempt, text):
        tries.append((attempt.notice_id, text))
        raise ProviderError("The machine is slow to take its notice.")

    world.warn = warn
    wait(minutes=55), wait(seconds=5)
    act(machine, "extend", by="1h"), wait(minutes=60)
    ids, texts = zip(tries[0], tries[1], tries[-1], strict=True)
    assert (ids[0] == ids[1] != ids[2], texts[0] != texts[1], all(ids)) == (True, True, True)


def test_a_notice_whose_reply_was_lost_is_withdrawn_all_the_same(world, heard, start, wait, act):
    machine = start(scheduling=HOUR_WITH_NOTICE)
    world.fail_after["warn"] = True
    wait(minutes=55), act(machine, "extend", by="1h"), wait()
    assert heard()[1:] == [""]


def test_a_restart_during_the_notice_is_told_again(world, heard, start, wait):
    machine = start(scheduling=HOUR_WITH_NOTICE)
    wait(minutes=55)
    world.machines[machine["attempt_id"]] = "stopped"
    wait(minutes=1), wait(seconds=1)
    assert len(heard()) == 2


def test_a_notice_over_15_minutes_is_refused(world, api):
    reply = api.post("/machines", json={"scheduling": {"notice": "16m"}})
    assert (reply.status_code, "15 min" in reply.text) == (422, True)
