import csv
from datetime import UTC, date, datetime

import pytest
import time_machine

from dashboard.accounts.first_users import ensure_user
from dashboard.machines.models import GpuDay, Run
from tests.fixtures import host


@pytest.fixture
def week(load, api_as, member, step):
    """`member` holds 2 GPUs at $4 an hour from 31 March 20:00 to 1 April 06:00. `ci` holds 1, unpriced, from 02:00."""
    with time_machine.travel(datetime(2030, 3, 31, 20, tzinfo=UTC), tick=False) as clock:
        load("lab", host("a", gpus=4, usd_per_hour=8), host("b", gpus=1, model="L4"))
        api, ci = api_as(member), api_as(ensure_user("ci", "member"))
        first = api.post("/machines", json={"resources": {"gpus": 2}, "machine": {"name": "train"}}).json()["items"][0]
        step()
        clock.move_to(datetime(2030, 4, 1, 2, tzinfo=UTC))
        ci.post("/machines", json={"resources": {"gpus": 1, "gpu_models": ["L4"]}})
        for client, model in ((api, "=H100"), (ci, "=h100"), (ci, "=H100")):
            client.post("/machines", json={"resources": {"gpus": 8, "gpu_models": [model]}, "count": 2})
        step()
        clock.move_to(datetime(2030, 4, 1, 6, tzinfo=UTC))
        api.delete(f"/machines/{first['id']}")
        step()
        clock.move_to(datetime(2030, 4, 1, 12, tzinfo=UTC))
        yield first


@pytest.fixture
def table(client_as, viewer):
    def table(name, **params):
        reply = client_as(viewer).get(f"/usage/{name}.csv", params)
        return [row[2:] for row in csv.reader(reply.content.decode("utf-8-sig").splitlines())][1:]

    return table


def test_a_run_is_split_at_the_periods_edge_and_an_unknown_price_is_not_zero(week, table):
    assert table("person") == [
        ["member", "yes", "6", "12", "", "24", "0", "0"],
        ["ci", "yes", "10", "10", "", "0", "10", "0"],
    ]
    assert table("source", first="31.3.2030", last="2030-03-31") == [["lab", "yes", "4", "8", "", "16", "0", "0"]]
    assert table("project", first="2030-01-01") == [["default", "yes", "20", "30", "", "40", "10", "0"]]
    assert table("person", first="2030-04-02", last="2030-05-01") == []


def test_real_and_simulated_hours_are_kept_apart_and_idle_cards_are_named(week, table, client_as, viewer):
    Run.objects.filter(machine=week["id"]).update(simulated=False)
    GpuDay.objects.create(
        machine_id=week["id"],
        day=date(2030, 4, 1),
        watched_gpu_hours=12,
        idle_gpu_hours=9,
        sampled_at=datetime.now(UTC),
    )
    assert [row[:5] for row in table("project")] == [
        ["default", "no", "6", "12", "9"],
        ["default", "yes", "10", "10", ""],
    ]
    assert table("idle") == [[week["id"], "train", "deleted", "member", "default", "lab", "9", "12"]]
    page = client_as(viewer).get("/usage/")
    assert [whole.gpu_hours for whole in page.context["wholes"]] == [12, 10]
    assert "No price" in page.text


def test_launches_without_capacity_are_summed_by_shape(week, table):
    assert table("no-room") == [["8 × =H100", "3", "0", "6", "2", "2030-04-01T02:00:00Z"]]


@pytest.mark.parametrize(
    "params", [{"first": "soon"}, {"last": "9999-12-31"}, {"last": "2001-01-01"}, {"by": "colour"}]
)
def test_a_bad_period_is_explained(client_as, viewer, params):
    assert client_as(viewer).get("/usage/", params).context["form"].errors
    assert client_as(viewer).get("/usage/person.csv", params).status_code == 422


@pytest.mark.parametrize("day", [1, 7], ids=["Monday", "Sunday"])
def test_last_week_is_monday_to_sunday(client_as, viewer, day):
    with time_machine.travel(datetime(2030, 4, day, 9, tzinfo=UTC)):
        assert '?first=2030-03-25&amp;last=2030-03-31">Last week' in client_as(viewer).get("/usage/").text


def test_a_new_project_with_a_deleted_ones_name_takes_none_of_its_usage(load, api_as, admin, step, table):
    load("lab", host("a", gpus=4))
    api = api_as(admin)
    with time_machine.travel(datetime(2030, 4, 1, tzinfo=UTC), tick=False) as clock:
        for gpus in (4, 1):
            api.delete("/projects/vision"), api.post("/projects", json={"name": "vision"})
            machine = api.post("/machines", json={"project": "vision", "resources": {"gpus": gpus}}).json()["items"][0]
            step(), clock.shift(3600)
            api.delete(f"/machines/{machine['id']}"), step()
        rows = [(row[0].partition(" #")[0], row[3]) for row in table("project")]
    assert rows == [("vision (deleted", "4"), ("vision", "1")]


def test_projects_keeps_simulated_spend_apart(week, client_as, member):
    page = client_as(member).get("/projects/")
    assert [(card["real_usd"], card["simulated_usd"]) for card in page.context["cards"]] == [(0, 24)]
    assert "and $24.00 simulated" in page.text
