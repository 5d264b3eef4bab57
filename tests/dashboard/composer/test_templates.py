import pytest

from dashboard.catalog.models import MachineTemplate
from dashboard.machines.models import Machine

SCRIPT = "#!/bin/sh\necho template-secret"


@pytest.fixture(autouse=True)
def train(db):
    request = {
        "resources": {"gpus": 1, "cpus": 4, "disk_gib": 50},
        "filters": {"has_gpu": True},
        "machine": {"startup_script": SCRIPT},
    }
    return MachineTemplate.objects.create(name="train", request=request, locked=["resources.gpus"])


def launched(page, **typed):
    page.submit(launch=page.buttons("launch")[0], **typed)
    return Machine.objects.get()


def test_a_template_shows_its_values_and_locks(compose):
    page = compose("template=TRAIN")
    assert [page.value(name) for name in ("gpus", "cpus", "disk_gib", "has_gpu")] == ["1", "4", "50", True]
    assert "gpus" not in page.sent
    assert "is-locked" in page.response.context["form"]["gpus"].css_classes()


def test_the_address_holds_only_what_differs_from_the_template(compose, admin):
    page = compose("template=train", admin).submit(cpus="8", memory_gib="2")
    assert page.address == "/compose/?template=train&cpus=8&memory_gib=2"


def test_an_emptied_field_clears_the_templates_value(compose):
    page = compose("template=train").submit(disk_gib="", has_gpu=[])
    assert "clear=disk_gib,has_gpu" in page.address
    assert not page.value("disk_gib")
    machine = launched(page)
    assert (machine.resources["disk_gib"], machine.resources["gpus"]) == (0, 1)


def test_a_link_that_changes_a_locked_field_is_refused_there_and_can_be_mended(compose):
    page = compose("template=train&gpus=2")
    assert "locks" in page.errors("gpus")
    assert page.submit(gpus="").value("gpus") == "1"


@pytest.mark.parametrize("query", ["", "&clear=startup_script", "&gpu_models=H100"])
def test_a_member_never_sees_the_templates_script_which_still_runs(compose, query):
    page = compose(f"template=train{query}")
    assert "template-secret" not in page.html
    assert "runs unless you give one here" in page.text
    assert launched(page.submit(gpu_models="")).launch.startup_script == SCRIPT


def test_a_members_own_script_replaces_the_templates(compose):
    assert launched(compose("template=train"), startup_script="echo mine").launch.startup_script == "echo mine"


def test_an_admin_sees_the_script_and_can_clear_it(compose, admin):
    page = compose("template=train", admin)
    assert page.value("startup_script") == SCRIPT
    assert launched(page.submit(startup_script="")).launch.startup_script == ""


def test_choosing_another_template_keeps_only_what_the_user_typed(compose, admin):
    MachineTemplate.objects.create(name="tiny", request={"resources": {"cpus": 1}})
    page = compose("template=train", admin).submit(template="tiny", machine_name="mine")
    assert page.address == "/compose/?template=tiny&machine_name=mine"
    assert not page.submit(gpus="2").submit(template="train").errors("gpus")


def test_save_as_template_carries_the_script_but_not_in_an_address(compose, admin, private_key):
    page = compose("template=train", admin).submit(save_as_template="", cpus="8", ssh_private=private_key)
    assert page.address == "/compose/template/"
    form = page.response.context["adminform"].form
    assert [form[name].value() for name in ("gpus", "cpus", "startup_script")] == ["1", "8", SCRIPT]
    assert 'action="/admin/catalog/machinetemplate/add/"' in page.html
    assert "PRIVATE KEY" not in page.html + str(dict(page.client.session))


def test_only_admins_save_templates(compose):
    page = compose()
    assert not page.buttons("save_as_template")
    assert page.submit(save_as_template="").response.status_code == 403
    assert page.client.get("/compose/template/").status_code == 403
