import html
import re

import pytest

from dashboard.machines.models import Machine
from tests.fixtures import host

TUESDAY = "2031-03-04T09:00:00Z"


def words(reply):
    assert reply.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", reply.content.decode())).split())


def composer_links(reply):
    return [html.unescape(it).replace("%3A", ":") for it in re.findall(r'"/compose/\?node=\d+&amp;(.*?)"', reply.text)]


def test_the_page_and_the_api_show_who_holds_what_and_what_is_left(launch, lab, api_as, client_as, admin, viewer):
    running, booked = launch("train", 2, "4h"), launch("paper", 4, "2d", starts_at=TUESDAY)
    window = {"starts_at": "2031-03-08T00:00:00Z", "ends_at": "2031-03-09T00:00:00Z", "note": "New disks"}
    assert api_as(admin).post(f"/nodes/{lab.nodes.get(name='a').pk}/drain", json=window).status_code == 202
    plan = api_as(viewer).get("/plan").json()
    node, plain = plan["items"]
    assert [(it["kind"], it["machine"], it["name"], it["ends_at"]) for it in node["holders"]] == [
        ("running", running, "train", "2031-03-03T12:00:00Z"),
        ("booked", booked, "paper", "2031-03-06T09:00:00Z"),
        ("maintenance", None, "New disks", "2031-03-09T00:00:00Z"),
    ]
    assert plain["free"] == [{"cards": [], "starts_at": "2031-03-03T08:00:00Z", "ends_at": None, "free_for_s": None}]
    assert [step["free"] for step in plan["free_gpus"][0]["steps"]] == [2, 4, 0, 4, 0, 4]
    page = client_as(viewer).get("/plan/")
    assert "Booked, from 04 Mar, 09:00 UTC until 06 Mar, 09:00 UTC. GPUs 0 to 3" in words(page)
    assert set(composer_links(page)) == {
        "gpus=1&until=2031-03-04T09:00Z",
        "gpus=1&starts_at=2031-03-03T12:00Z&until=2031-03-04T09:00Z",
        "gpus=1&starts_at=2031-03-06T09:00Z&until=2031-03-08T00:00Z",
        "gpus=1&starts_at=2031-03-09T00:00Z&until=2031-03-10T08:00Z",
        "gpus=0",
    }
    later = words(
        client_as(viewer).get("/plan/", {"period": "day", "start": "2031-03-05T00:00+01:00", "gpu": "A100 80 GB"})
    )
    assert ("paper" in later, "train" in later, "04 Mar, 23:00 UTC to 05 Mar, 23:00 UTC" in later) == (
        True,
        False,
        True,
    )


def test_every_empty_stretch_opens_the_composer_on_a_request_that_fits(launch, client_as, member):
    launch("train", 2, "4h"), launch("paper", 4, "2d", starts_at=TUESDAY)
    client = client_as(member)
    links = set(re.findall(r'"(/compose/\?node=.*?)"', client.get("/plan/").text))
    assert len(links) == 4
    for link in links:
        assert "1 node fits" in words(client.get(html.unescape(link))), link


def test_a_machine_of_no_size_is_drawn_until_it_is_stopped(launch, lab, api_as, member, step):
    machine, api = launch("tiny", 0, node=lab.nodes.get(name="plain").pk), api_as(member)
    assert [it["name"] for it in api.get("/plan?q=plain").json()["items"][0]["holders"]] == ["tiny"]
    api.post(f"/machines/{machine}/stop"), step(), step()
    assert api.get("/plan?q=plain").json()["items"][0]["holders"] == []


def test_free_figures_say_until_when(launch, lab, api_as, client_as, member):
    booked = launch("paper", 3, "2d", starts_at=TUESDAY)
    node_id, client = lab.nodes.get(name="a").pk, client_as(member)
    cards = api_as(member).get(f"/nodes/{node_id}").json()["gpus"]
    assert sorted(str(card["free_until"]) for card in cards) == [TUESDAY] * 3 + ["None"]
    for path in ("/", "/nodes/", f"/nodes/{node_id}/"):
        assert "3 only until 04 Mar, 09:00 UTC" in words(client.get(path))
    assert "GPUs: 1 free, 3 free for a limited time" in client.get("/nodes/").text
    assert f'href="/machines/{booked}/"' in client.get(f"/nodes/{node_id}/").text


def test_what_has_no_start_is_listed_and_its_cards_are_lent(launch, api_as, client_as, member):
    launch("endless", 1)
    launch("big", 4, "2h", wait=True)
    booked = launch("small", 0, "1h", starts_at=TUESDAY)
    Machine.objects.filter(pk=booked).update(doubt="Its node is down.")
    plan = api_as(member).get("/plan").json()
    assert ([it["name"] for it in plan["unplaced"]], plan["in_doubt"][0]["why"]) == (["big"], "Its node is down.")
    page = client_as(member).get("/plan/")
    assert "gets GPUs 0, 1, 2, 3 once a machine with no end has left" in words(page)
    assert "Booked, but in doubt" in words(page)
    assert "gpus=1&until=2031-03-04T08:00Z" in composer_links(page)
    assert "Only for up to a day" in words(client_as(member).get("/nodes/"))


def test_pages_start_with_the_nodes_in_the_plan(launch, load, api_as, client_as, member, django_assert_max_num_queries):
    many = load("many", *(host(f"n{number}") for number in range(30)))
    launch("far", 0, "1h", node=many.nodes.get(name="n29").pk)
    plan = api_as(member).get("/plan?limit=3&offset=0").json()
    assert (plan["count"], [it["name"] for it in plan["items"]]) == (32, ["n29", "a", "n0"])
    assert api_as(member).get("/plan?source=lab&min_free_gpus=1").json()["count"] == 1
    client = client_as(member)
    with django_assert_max_num_queries(20):
        assert "21–32 of 32" in words(client.get("/plan/?page=99"))


@pytest.mark.parametrize(
    "query", ["start=soon", "start=9999-01-01", "start=0001-01-01T00:00%2B23:00x", "min_free_gpus=x"]
)
def test_a_bad_value_is_named(lab, api_as, client_as, member, query):
    reply = api_as(member).get(f"/plan?{query}")
    assert (reply.status_code, reply.json()["fields"]) == (422, [query.partition("=")[0]])
    assert "errorlist" in client_as(member).get(f"/plan/?{query}").text


def test_it_says_what_a_search_leaves_out_and_links_to_itself(load, client_as, member):
    load("lab", host("sized", 2, "H100"), host("bare", 4, "H100", None), host("near", 1, "A10G", 24))
    reply = client_as(member).get("/plan/?q=80gb&period=day")
    assert "1 more node may match, but its GPU memory is unknown." in words(reply)
    wider = html.unescape(re.search(r'href="([^"]+)"><u>Include it', reply.text)[1])
    assert (wider.startswith("/plan/?"), "period=day" in wider) == (True, True)
    assert "bare H100" in words(client_as(member).get(wider))
    assert "Another model has a similar name. Add A10G." in words(client_as(member).get("/plan/?q=a10"))


def test_cards_of_unknown_memory_share_their_models_panel(launch, load, client_as, member):
    launch("train", 3, "30h")
    load("more", host("bare", 2, gpu_memory_gib=None))
    page = words(reply := client_as(member).get("/plan/"))
    assert "A100, of 6" in page
    assert "A100 adds cards of unknown memory to A100 80 GB." in page
    assert re.findall(r'<td class="num">(\d+)</td>', reply.text) == ["3", "3", "6", "6", "6", "6", "6"]
