"""A shared drawing is always what its viewer would have been drawn alone."""

import pytest
from django.forms import model_to_dict

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project
from dashboard.inventory.models import Node
from dashboard.live.registry import FRAGMENTS, Fragment
from dashboard.live.sharing import draw, for_page
from dashboard.live.viewers import signed_in
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.operations.first_start import set_up_once
from tests.fixtures import host

TOKEN = "t" * 64


@pytest.fixture
def viewers(client_as, load, time_machine):
    """An admin, two owners, a member whose project has a source of its own, two plain members and a viewer."""
    time_machine.move_to("2030-01-01", tick=False)
    set_up_once()
    roles = {"admin": "admin", "owner": "member", "other-owner": "member", "insider": "member"}
    roles |= {"member-1": "member", "member-2": "member", "viewer": "viewer"}
    users = {name: ensure_user(name, role) for name, role in roles.items()}
    users["insider"].projects.add(project := Project.objects.create(name="vision"))
    load("lab", host("n0", gpus=1), host("n1", gpus=1))
    load("closed", host("c0", gpus=8)).projects.add(project)
    for name in ("owner", "other-owner"):
        launch(users[name], LaunchRequest({"resources": {"gpus": 1}}))
    keys = {name: client_as(user).session.session_key for name, user in users.items()}
    found = signed_in(keys.values())
    return {name: found[key] for name, key in keys.items()}


def drawn_together(name, query, viewers):
    drawings = []
    for viewer in viewers:
        earlier = (one for one in drawings if one.holds_for(viewer))
        drawings.append(next(earlier, None) or draw(name, query, viewer))
    return [one.html for one in drawings]


def test_every_fragment_reads_for_everyone_as_it_would_alone(viewers):
    machine = viewers["owner"].user.launches.get().machines.get()
    queries = {"machine": f"id={machine.id}", "node": f"id={Node.objects.get(name='n0').pk}"}
    for name in FRAGMENTS:
        query = queries.get(name.replace("drain", "node").partition("-")[0], "")
        alone = [draw(name, query, one, tries_sharing=False).html for one in viewers.values()]
        assert drawn_together(name, query, viewers.values()) == alone, name
        assert drawn_together(name, query, reversed(viewers.values())) == alone[::-1], name


@pytest.mark.parametrize("name", ["figures", "template-cards", "node-table", "node-facets", "machine-table", "worker"])
def test_members_who_own_nothing_on_a_busy_page_share_one_drawing(viewers, name):
    assert draw(name, "", viewers["member-1"]).holds_for(viewers["member-2"])


@pytest.mark.parametrize(
    "tell",
    [
        lambda user: user,
        lambda user: user.username,
        lambda user: f"{user.pk}",
        lambda user: user.email or user.get_username(),
        lambda user: user.username in {"member-1"},
        lambda user: user.username != "member-1",
        lambda user: user.pk % 2,
        lambda user: type(user).objects.get(pk=user.pk).username,
    ],
)
def test_whatever_tells_users_apart_is_not_shared(viewers, monkeypatch, tell):
    fragment = Fragment("live/problem.html", [], lambda user, params: {"problem": tell(user)})
    monkeypatch.setitem(FRAGMENTS, "telling", fragment)
    pair = viewers["member-1"], viewers["member-2"]
    assert drawn_together("telling", "", pair) == [fragment.render(one.user, "", TOKEN) for one in pair]


def test_each_page_gets_its_own_token_and_identity(viewers):
    member = viewers["member-1"]
    shown = for_page(draw("template-cards", "", member).html, TOKEN)
    assert TOKEN in shown
    assert shown == FRAGMENTS["template-cards"].render(member.user, "", TOKEN)


def test_a_viewers_user_is_the_stored_one(client_as, member):
    [viewer] = signed_in([client_as(member).session.session_key]).values()
    assert model_to_dict(viewer.user) == model_to_dict(type(member).objects.get(pk=member.pk))


def test_a_changed_password_a_disabled_user_and_an_unknown_session_are_signed_out(client_as, admin, member, viewer):
    keys = [client_as(user).session.session_key for user in (admin, member, viewer)]
    assert len(signed_in(keys)) == 3
    member.set_password("a new password")
    viewer.is_active = False
    member.save()
    viewer.save()
    assert list(signed_in([*keys, "unknown", ""])) == keys[:1]
