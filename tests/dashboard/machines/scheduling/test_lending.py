"""Capacity that is kept for a waiting machine is lent, and nothing that borrows it delays that machine."""

from datetime import datetime, timedelta

import pytest

from dashboard.accounts.models import AuditEntry, Project
from dashboard.machines.models import Machine
from dashboard.notifications.models import Notification
from tests.fixtures import host


def limited(gpus, limit, **scheduling):
    return {"resources": {"gpus": gpus}, "scheduling": {"max_run_duration": limit, **scheduling}}


def moment(text):
    return datetime.fromisoformat(text)


@pytest.fixture
def lab(load, start, launch):
    """One of 8 GPUs is held for two hours, and a request for all of them waits."""
    load("lab", host("n0", gpus=8))
    return start(**limited(1, "2h")), launch(**limited(8, "1h"), wait=True, machine={"name": "large"})


def test_a_refusal_offers_the_end_that_would_fit(lab, api):
    refused = api.post("/machines", json=limited(1, "3h")).json()
    offer = refused["suggestions"][0]
    assert timedelta(0) <= moment(lab[1]["expected_at"]) - moment(offer["ends_by"]) < timedelta(minutes=1)
    assert f"It fits if it ends by {moment(offer['ends_by']):%Y-%m-%d %H:%M} UTC." in refused["detail"]
    assert api.post("/machines", json=offer["request"]).status_code == 202
    assert api.post("/machines", json={"resources": {"gpus": 1}, "ends_at": offer["ends_by"]}).status_code == 202


def test_a_spot_borrower_gets_its_whole_notice_before_the_planned_start(lab, start, live, states, read):
    spot = start(**limited(1, "5h", provisioning_model="SPOT", notice="10m"))
    live(minutes=109)
    assert Machine.objects.get(pk=spot["id"]).reclaim_at is None
    live(minutes=11)
    assert (states(spot, lab[1]), read(spot)["reason"]) == (["stopped", "running"], "preempted")


def test_a_spot_borrower_runs_on_if_the_waiting_machine_is_cancelled(lab, start, live, end, states):
    spot = start(**limited(1, "5h", provisioning_model="SPOT", notice="10m"))
    live(minutes=115), end(lab[1]), live(hours=1)
    assert states(spot) == ["running"]


def test_an_extension_gets_the_latest_end_that_delays_nobody(lab, start, act, read):
    borrower = start(**limited(1, "1h"))
    refused = act(borrower, "extend", by="100d")
    assert (refused.status_code, refused.json()["code"]) == (409, "would_delay")
    assert abs(moment(refused.json()["latest_end"]) - moment(lab[1]["expected_at"])) < timedelta(milliseconds=1)
    assert "That would delay large of member" in refused.json()["detail"]
    assert act(borrower, "extend", by="1h").status_code == 202
    assert read(lab[1])["expected_at"] == lab[1]["expected_at"]


def test_the_page_extends_to_that_end_in_one_click(lab, start, client, member, read):
    client.force_login(member)
    borrower = start(**limited(1, "1h"))
    path = f"/machines/{borrower['id']}/extend/"
    page = client.post(path, {"by": "1 d", "shown_end": borrower["expires_at"]})
    assert (page.status_code, "Overrule" in page.text) == (409, False)
    client.post(path, {"until": page.text.split('name="until" value="')[1].split('"')[0]})
    assert read(borrower)["expires_at"] == lab[1]["expected_at"]


def test_the_page_offers_no_other_length_when_none_would_do(lab, client_as, member, admin, read):
    path, sent = f"/machines/{lab[0]['id']}/extend/", {"by": "1 h", "shown_end": read(lab[0])["expires_at"]}
    page = client_as(member).post(path, sent)
    assert (page.status_code, 'name="by"' in page.text, "Back to the machine" in page.text) == (409, False, True)
    assert "That would delay large of member, which is planned to start at <time" in page.text
    assert "Overrule" in client_as(admin).post(path, sent).text


def test_an_admin_may_overrule_and_the_owner_hears_why_it_slipped(lab, act, api_as, admin, wait):
    def force(by):
        assert api_as(admin).post(f"/machines/{lab[0]['id']}/extend", json={"by": by, "force": True}).status_code == 202
        wait()
        return [one.text for one in Notification.objects.filter(title="large will start later than planned")]

    assert act(lab[0], "extend", by="1h", force=True).status_code == 403
    assert force("40m") == []
    assert force("40m") == [
        f"{lab[0]['name']} of member stays on n0 longer than planned. It is now expected at {{moment}}."
    ]
    assert "whoever it delays" in AuditEntry.objects.first().detail


def test_a_sweep_starts_what_fits_and_then_takes_turns(load, api, api_as, admin, live, states):
    load("lab", host("n0", gpus=2))
    sweep = api.post("/machines", json=limited(1, "1h") | {"count": 5, "together": False}).json()["items"]
    assert [(one["state"], one["place_in_line"]) for one in sweep[1:4]] == [
        ("starting", None),
        ("waiting", 1),
        ("waiting", None),
    ]
    single = api_as(admin).post("/machines", json=limited(1, "1h") | {"wait": True}).json()["items"][0]
    live(hours=1)
    assert states(*sweep[2:], single) == ["running", "waiting", "waiting", "running"]


def test_a_sweep_larger_than_its_limit_runs_within_it_and_holds_up_nobody(load, api, api_as, admin, live, states):
    load("lab", host("n0", gpus=8))
    Project.objects.update(max_gpus_per_member=2, max_gpus=3)
    sweep = api.post("/machines", json=limited(1, "1h") | {"count": 5, "together": False}).json()["items"]
    assert api_as(admin).post("/machines", json=limited(1, "1h")).status_code == 202
    live(hours=1)
    assert states(*sweep) == ["stopped", "stopped", "running", "running", "waiting"]
    assert api.post("/machines", json=limited(4, "1h") | {"count": 2, "together": False}).status_code == 403


def test_a_limit_that_rules_out_an_earlier_start_leaves_the_promised_one(load, api, api_as, admin, wait, read):
    load("lab", host("n0", gpus=2))
    Project.objects.update(max_gpus_per_member=1)
    other = api_as(admin).post("/machines", json=limited(1, "9h")).json()["items"][0]
    following = api.post("/machines", json=limited(1, "1h") | {"count": 2, "together": False}).json()["items"][1]
    api_as(admin).delete(f"/machines/{other['id']}"), wait()
    assert (read(following)["expected_at"], read(following)["place_in_line"]) == (following["expected_at"], 1)
