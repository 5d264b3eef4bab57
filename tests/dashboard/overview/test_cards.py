"""What a template's card says of the launch that its button makes."""

import pytest

from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Node
from dashboard.machines.models import Machine
from tests.fixtures import host

RENEWED = "That limit is locked, but Stop and Start renew it."


@pytest.fixture
def browser(client_as, member, load):
    load("lab", host("n0"))
    MachineTemplate.objects.all().delete()
    MachineTemplate.objects.create(name="day", request={"scheduling": {"max_run_duration": "1d"}})
    return client_as(member)


def card_pages():
    return "/templates/", f"/nodes/{Node.objects.get().pk}/"


def test_a_card_names_its_project_and_launches_in_that_one(browser, member):
    assert "In the project" not in browser.get("/templates/").text
    member.projects.set([Project.objects.create(name="vision")])
    for path in card_pages():
        page = browser.get(path).text
        assert "In the project vision." in page
        assert '<input type="hidden" name="project" value="vision">' in page
    assert "/compose/?template=day&amp;project=vision" in browser.get("/templates/").text
    member.projects.add(Project.objects.get(name="default"))  # which a launch would otherwise take
    browser.post("/machines/launch/", {"template": "day", "project": "vision"})
    assert Machine.objects.get().launch.project.name == "vision"


@pytest.mark.parametrize(("locked", "is_said"), [([], False), (["scheduling"], True)])
def test_a_locked_time_limit_says_that_stop_and_start_renew_it(browser, locked, is_said):
    MachineTemplate.objects.update(locked=locked)
    assert {RENEWED in browser.get(path).text for path in (*card_pages(), "/compose/?template=day")} == {is_said}


def test_a_card_quotes_no_requirement_that_its_template_does_not_have(browser, load):
    load("list", host("listed", gpus=8), simulate=False)
    MachineTemplate.objects.update(request={"resources": {"gpus": 8}})
    assert "No fit now: no node that takes this launch has 8 free GPUs" in browser.get("/templates/").text
