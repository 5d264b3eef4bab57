"""Stops and deletes that do not go well."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from scheduler_core.providers.protocol import ProviderError, Refused
from tests.rigs.clouds.nova import answer
from tests.scheduler_core.providers.contract import reach

SHELVE = json.dumps({"shelve": None})


def stop_and_settle(rig, attempt):
    rig.launcher().stop(attempt)
    return rig.settled(attempt.handle["server"])


def test_a_disk_that_cannot_be_saved_is_told_tried_again_later_and_leaves_no_image(rig, monkeypatch):
    before, attempt = rig.objects(), rig.run()
    rig.control(guest={"snapshot_fault": True})
    stop_and_settle(rig, attempt)
    for _ in range(2):
        with pytest.raises(ProviderError, match="could not save its disk"):
            rig.launcher().stop(attempt)
        assert rig.settled(attempt.handle["server"])["status"] == "SHUTOFF"
    assert [request.body for request in rig.sent].count(SHELVE) == 1

    rig.control(guest={})
    monkeypatch.setattr("scheduler_core.providers.openstack.shelving.FIRST_PAUSE", timedelta(0))
    stopped = reach(rig, "stop", attempt, "stopped")
    images = rig.control()["images"]
    assert rig.launcher("theirs").delete(stopped).presence == "absent"
    assert rig.control()["images"] == images

    rig.call("DELETE", f"/servers/{attempt.handle['server']}")
    assert reach(rig, "observe", stopped, "deleting")
    reach(rig, "delete", stopped, "absent")
    assert (rig.launcher().observe(stopped).presence, rig.objects()) == ("absent", before)


@pytest.mark.parametrize(
    ("status", "why"),
    [(403, "Policy doesn't allow os_compute_api:os-shelve:shelve"), (409, "Operation 'shelve' not supported for vTPM")],
)
def test_a_server_that_may_not_be_shelved_is_shut_off_and_says_why_it_keeps_its_capacity(rig, status, why):
    attempt = rig.run()
    refusal = {"fault": {"message": why}}
    rig.intercept = lambda request, send: answer(request, status, refusal) if request.body == SHELVE else send()
    with pytest.raises(ProviderError, match=why):
        rig.launcher().stop(attempt)
    assert rig.settled(attempt.handle["server"])["status"] == "SHUTOFF"


def test_a_shelved_server_in_error_holds_nothing_and_so_is_stopped(rig):
    stopped = reach(rig, "stop", rig.run(), "stopped")
    rig.act(stopped.handle["server"], "os-resetState", {"state": "error"})
    with pytest.raises(Refused, match="Nova failed"):
        rig.launcher().create(stopped)
    assert (rig.launcher().stop(stopped).presence, rig.machines_of(stopped)) == ("stopped", 1)


def test_a_delete_that_its_host_did_not_live_to_finish_is_asked_for_again(rig):
    attempt = rig.run()
    stuck = rig.server(attempt.handle["server"]) | {"OS-EXT-STS:task_state": "deleting"}

    def deletes_sent(host_status):
        listing = {"servers": [stuck | {"host_status": host_status}]}
        rig.intercept = lambda request, send: answer(request, 200, listing) if "/detail" in request.url else send()
        assert rig.launcher().delete(attempt).presence == "deleting"
        return sum(request.method == "DELETE" for request in rig.sent)

    assert (deletes_sent("UP"), deletes_sent("UNKNOWN")) == (0, 1)


def test_a_start_on_a_host_that_nova_no_longer_has_says_so(rig):
    stopped = reach(rig, "stop", rig.run(), "stopped")
    with pytest.raises(Refused, match="no host retired any more"):
        rig.launcher().create(replace(stopped, node_name="retired"))
