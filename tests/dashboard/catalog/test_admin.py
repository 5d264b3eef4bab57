import pytest
from django.contrib.admin import site

from dashboard.accounts.models import User
from dashboard.catalog.models import MachineTemplate, Size
from tests.clients import Filled
from tests.fixtures import host

LIST = "/admin/catalog/machinetemplate/"


@pytest.fixture
def client(client_as, admin):
    return client_as(admin)


def form_of(reply):
    return reply.context["adminform"].form


def test_a_template_is_saved_from_real_fields(client):
    fields = {"name": "train", "gpus": "2", "memory_gib": "1,5", "metadata": "a=b", "locked": ["resources.gpus"]}
    assert client.post(f"{LIST}add/", fields).status_code == 302
    template = MachineTemplate.objects.get()
    assert template.request == {"resources": {"gpus": 2, "memory_gib": 1.5}, "machine": {"metadata": {"a": "b"}}}
    assert template.locked == ["resources.gpus"]
    assert "2 GPUs · 1.5 GiB" in client.get(LIST).text


def test_the_notice_after_a_save_links_to_the_template(client):
    reply = client.post(f"{LIST}add/", {"name": "train"}, follow=True)
    assert f'“<a href="{LIST}{MachineTemplate.objects.get().pk}/change/">train</a>” was added' in reply.text


def test_a_refused_save_keeps_what_was_typed_and_changes_nothing(client):
    template = MachineTemplate.objects.create(name="train")
    fields = {"name": "a/b", "gpus": "1", "on_host_maintenance": "MIGRATE", "locked": ["resources.cpus"]}
    reply = client.post(f"{LIST}{template.pk}/change/", fields)
    assert set(form_of(reply).errors) == {"name", "gpus", "on_host_maintenance"}
    assert 'aria-label="Lock CPUs" checked' in reply.text
    assert MachineTemplate.objects.get().request == {}


def test_a_taken_name_is_refused(client):
    MachineTemplate.objects.create(name="train")
    assert "That name is taken." in client.post(f"{LIST}add/", {"name": "Train"}).text


def test_saving_a_template_made_through_the_api_keeps_its_meaning(client, load):
    load("lab", host("a"))
    request = {"machine": {"spot": True, "instance_hdd_size": 50}, "filters": {"sources": ["lab"]}}
    template = MachineTemplate.objects.create(name="train", request=request, locked=["machine", "policy"])
    before, page = template.resolved(), f"{LIST}{template.pk}/change/"
    reply = client.get(page)
    assert '<input type="hidden" name="locked" value="machine.ssh_private">' in reply.text
    assert client.post(page, form_of(reply).initial | {"id": ""}).status_code == 302
    after = MachineTemplate.objects.get().resolved()
    assert (after.request, after.locked) == (before.request, before.locked)


def test_the_add_page_is_prefilled_from_its_address_except_with_secrets(client):
    reply = client.get(f"{LIST}add/?gpus=2&sources=a&sources=b&startup_script=planted")
    assert (form_of(reply)["gpus"].value(), form_of(reply)["sources"].value()) == ("2", ["a", "b"])
    assert not form_of(reply)["startup_script"].value()


def test_duplicates_get_free_names(client):
    template = MachineTemplate.objects.create(name="a", request={"resources": {"cpus": 2}}, locked=["resources.cpus"])
    for _ in range(2):
        client.post(LIST, {"action": "duplicate", "_selected_action": [template.pk]})
    assert list(MachineTemplate.objects.values_list("name", "request", "locked")) == [
        (name, template.request, template.locked) for name in ("a", "a-copy", "a-copy-2")
    ]


def test_a_template_that_a_changed_size_breaks_is_still_listed_and_opens(client):
    size = Size.objects.create(name="own", cpus=2, memory_gib=4)
    request = {"resources": {"cpus": 2}, "machine": {"instance_type": "own"}}
    template = MachineTemplate.objects.create(name="a", request=request)
    page = f"/admin/catalog/size/{size.pk}/change/"
    question = client.post(page, {"name": "own", "cpus": "3,0", "memory_gib": "4 GB", "gpus": 0})
    assert "would ask for something that cannot be launched" in question.text
    client.post(page, Filled(question).data)
    assert "Cannot be used: “Instance type” means 3" in client.get(LIST).text
    assert client.get(f"{LIST}{template.pk}/change/").status_code == 200


def test_members_are_kept_out(client_as, member):
    assert client_as(member).post(f"{LIST}add/", {"name": "mine"}).status_code in (302, 403)
    assert not MachineTemplate.objects.exists()


def test_a_source_that_does_not_exist_is_refused_at_its_field(client, load):
    load("lab", host("a"))
    errors = form_of(client.post(f"{LIST}add/", {"name": "train", "sources": ["labb"]})).errors
    assert list(errors) == ["sources"]
    assert "Did you mean lab?" in errors["sources"][0]


def test_a_template_whose_source_is_gone_is_not_copied_and_keeps_the_case_of_its_name(client):
    template = MachineTemplate.objects.create(name="train", request={"filters": {"sources": ["gone"]}})
    reply = client.post(LIST, {"action": "duplicate", "_selected_action": [template.pk]}, follow=True)
    assert "train was not copied: “Sources”" in reply.text
    assert MachineTemplate.objects.count() == 1


def test_every_admin_page_is_a_page_of_the_dashboard(client, admin):
    MachineTemplate.objects.create(name="train")
    User.objects.create(username="ci")
    paths = ["/admin/", "/admin/catalog/", f"/admin/accounts/user/{admin.pk}/password/"]
    for model in site._registry:
        home = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        paths += [home, f"{home}add/"]
        if row := model.objects.order_by("pk").last():
            paths += [f"{home}{row.pk}/{page}/" for page in ("change", "history", "delete")]
    for path in paths:
        page = client.get(path).text
        assert (path, 'class="side-bar"' in page, "admin/css/forms" in page) == (path, True, False)
