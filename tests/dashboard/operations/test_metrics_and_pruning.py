from datetime import timedelta

import time_machine
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from dashboard.accounts.tokens import make_token
from dashboard.inventory.models import Source
from dashboard.machines.logs import read_log, take_console
from dashboard.machines.models import Event, Run
from dashboard.operations.pruning import prune
from tests.fixtures import host


def test_metrics_need_a_token_and_count_what_is_there(load, api_as, member, viewer, client_as, step):
    load("lab", host("a", gpus=1))
    Source.objects.create(name="here", kind="local", synced_at=timezone.now() - timedelta(seconds=100), error="No.")
    for _ in range(3):
        api_as(member).post("/machines", json={"resources": {"gpus": 1}, "wait": True})
    step()
    assert Client().get("/metrics").status_code == client_as(member).get("/metrics").status_code == 401
    text = Client().get("/metrics", headers={"Authorization": f"Bearer {make_token(viewer, 'prometheus')}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name.removeprefix("nodeyard_"), *sample.labels.values()): sample.value for sample in samples}
    assert [values["machines", state] for state in ("running", "waiting", "failed")] == [1, 2, 0]
    assert (values["queue_depth",], values["sync_failing", "here"]) == (2, 1)
    assert values["sync_age_seconds", "here"] >= 100
    assert values["decision_seconds_count", "launch"] >= 3


def test_old_events_go_and_machines_and_their_usage_stay(load, api_as, member, client_as, step):
    load("lab", host("a"))
    api = api_as(member)
    ended, living = api.post("/machines", json={"count": 2}).json()["items"]
    step(), api.delete(f"/machines/{ended['id']}"), step()
    for machine in (ended, living):
        take_console(machine["id"], "hello")
    events = Event.objects.count()
    prune()
    assert Event.objects.count() == events
    with time_machine.travel(timezone.now() + timedelta(days=91)):
        prune()
        assert {str(event.machine_id) for event in Event.objects.all()} == {living["id"]}
        assert ([read_log(one["id"]).data for one in (ended, living)], Run.objects.count()) == ([b"", b"hello"], 2)
        assert client_as(member).get(f"/machines/{ended['id']}/").status_code == 200
