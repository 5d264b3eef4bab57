import pytest

from dashboard.accounts.first_users import ensure_user
from dashboard.catalog.models import MachineTemplate
from dashboard.machines.models import Machine

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def whole(world):
    return MachineTemplate.objects.create(name="whole", request={"resources": {"gpus": 2}})


def test_a_button_pressed_twice_launches_once_and_a_new_page_launches_again(world, client_as, member):
    MachineTemplate.objects.create(name="small", request={"resources": {"cpus": 1}})
    client = client_as(member)
    places = [client.post("/machines/launch/", {"template": "small", "page_id": page}).url for page in "aab"]
    assert places[0] == places[1] != places[2]
    assert Machine.objects.count() == 2


def test_a_launch_that_no_longer_fits_says_why_on_the_page_it_came_from(whole, client_as, member, launch):
    launch(resources={"gpus": 1})
    headers = {"Referer": "http://testserver/templates/"}
    reply = client_as(member).post("/machines/launch/", {"template": "whole"}, headers=headers, follow=True)
    assert reply.redirect_chain == [("http://testserver/templates/", 302)]
    assert "Nothing fits now" in reply.text


def test_viewers_do_not_launch(whole, client_as, viewer):
    assert client_as(viewer).post("/machines/launch/", {"template": "whole"}).status_code == 403


def test_only_the_owner_sees_the_key_and_only_owner_and_admins_the_log(world, client_as, member, admin, launch, step):
    world.report = {"log": "private words"}
    address = f"/machines/{launch()['id']}/"
    step()
    other = ensure_user("other", "member")
    pages = [client_as(user).get(address).text for user in (member, admin, other)]
    assert ["PRIVATE KEY" in page for page in pages] == [True, False, False]
    assert ["private words" in page for page in pages] == [True, True, False]
    for action in ("log/", "key/", "delete/"):
        assert client_as(other).get(address + action).status_code == 403
    assert client_as(other).post(address + "delete/").status_code == 403


def test_users_text_stays_text(world, client_as, member, launch, step):
    world.report = {"log": MARKUP}
    machine = launch(machine={"name": MARKUP, "metadata": {"items": MARKUP}})
    step()
    for address in ("/", "/machines/", f"/machines/{machine['id']}/", f"/machines/{machine['id']}/delete/"):
        page = client_as(member).get(address).text
        assert MARKUP not in page
        assert "&lt;img src=x" in page
    assert "Host img-src-x-onerror-alert-1-" in client_as(member).get(f"/machines/{machine['id']}/").text
