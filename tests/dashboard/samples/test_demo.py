from datetime import timedelta

from dashboard.overview.demo import add_demo
from dashboard.samples.models import Series
from tests.dashboard.samples.pages import drawn, words
from tests.fixtures import host


def test_the_demos_use_agrees_with_what_is_held_and_is_never_stored(clock, api_as, client_as, member, step, exported):
    add_demo()
    api, pages = api_as(member), client_as(member)
    [machine] = api.post("/machines", json={"resources": {"gpus": 2}}).json()["items"]
    step()
    cards = [card for node in api.get("/nodes?limit=1000").json()["items"] for card in node["gpus"]]
    held = [card["utilization_percent"] for card in cards if card["state"] == "in_use"]
    assert 0.05 < sum(percent < 5 for percent in held) / len(held) < 0.45
    assert {card["utilization_percent"] for card in cards if card["free_share"] == 1} == {0}
    assert {card["utilization_percent"] for card in cards if card["state"] == "offline"} == {None}
    assert all((card["memory_used_gib"] or 0) <= card["memory_gib"] for card in cards)
    assert exported("gpu_utilization", "simulated").keys() == {"true"}
    node_page = pages.get(f"/nodes/{machine['node']['id']}/?period=month")
    assert "Use Simulated" in words(node_page)
    assert any(len(set(row)) > 5 for row in drawn(node_page)[0][1].values())
    clock.shift(timedelta(minutes=10))
    [cpus] = drawn(pages.get(f"/machines/{machine['id']}/"))[0][1].values()
    assert [figure is None for figure in cpus[:49] + cpus[50:]] == [True] * 49 + [False] * 11
    assert not Series.objects.exists()


def test_no_use_is_made_up_for_another_simulated_source(load, api_as, member):
    load("lab", host("a", 1))
    assert api_as(member).get("/nodes").json()["items"][0]["gpus"][0]["utilization_percent"] is None
