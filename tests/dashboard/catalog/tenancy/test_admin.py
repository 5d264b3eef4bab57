import pytest

from dashboard.catalog.tenancy.models import NodeGroup, NodeTemplate, NodeType
from tests.fixtures import host

TEMPLATES, GROUPS, TYPES = (f"/admin/catalog/node{kind}/" for kind in ("template", "group", "type"))


@pytest.fixture
def client(client_as, admin):
    return client_as(admin)


def send(client, address, **changes):
    """Opens a form and saves it, as a browser would, with these fields changed."""
    context = client.get(address).context
    forms = [context["adminform"].form]
    for inline in context["inline_admin_formsets"]:
        forms += [inline.formset.management_form, *inline.formset]
    shown = {field.html_name: field.value() for form in forms for field in form}
    return client.post(address, {name: value for name, value in (shown | changes).items() if value is not None})


def row(prefix, **fields):
    return {f"{prefix}-TOTAL_FORMS": 1} | {f"{prefix}-0-{name}": value for name, value in fields.items()}


def test_a_copy_of_a_template_in_use_has_every_field(client, api, load):
    original = {
        "name": "gpus",
        "region": "eu-west",
        "node_type_flexibility": {"cpus": "90"},
        "node_affinity_labels": {"a": "1", "b": "2"},
        "accelerators": [{"accelerator_type": "T4", "accelerator_count": 4}],
        "disks": [{"disk_count": 24}],
        "cpu_overcommit_type": "ENABLED",
    }
    pk = api.post("/node-templates", json=original).json()["id"]
    load("lab", host("a"))
    api.post("/node-groups", json={"name": "g", "node_template": "gpus", "source": "lab", "size": 0})
    page = client.get(f"{TEMPLATES}{pk}/change/").text
    assert ("cannot change while the node group g uses it" in page, 'name="_save"' in page) == (True, False)
    assert client.post(f"{TEMPLATES}{pk}/change/").status_code == 403
    assert "cannot be deleted while in use" in client.post(f"{TEMPLATES}{pk}/delete/", {"post": "yes"}).text
    assert send(client, f"{TEMPLATES}add/?copy={pk}").status_code == 302
    first, copy = (template.document() for template in NodeTemplate.objects.all())
    assert copy == first | {"name": "gpus-copy"}


def test_an_unused_template_is_edited_and_deleted(client, team):
    address = f"{TEMPLATES}{team['id']}/"
    changes = {"name": "renamed", "labels-0-DELETE": "on", "node_type": "", "least_cpus": "70"}
    assert send(client, f"{address}change/", **changes).status_code == 302
    stored = NodeTemplate.objects.get()
    assert (stored.name, stored.node_type.name, stored.labels.count()) == ("renamed", "n2-node-80-640", 0)
    client.post(f"{address}delete/", {"post": "yes"})
    assert NodeTemplate.objects.get().status == "DELETING"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (row("labels", key="compute.googleapis.com/project", value="x"), "since those are built in"),
        (row("accelerators", accelerator_type="T4", accelerator_count=3), "No node type has at least 8 CPUs"),
        (row("accelerators", accelerator_type="T4", accelerator_count=0), "greater than or equal to 1"),
        ({"least_memory": "lots"}, "must be a number of GiB"),
        ({"least_cpus": ""}, "Either choose a node type"),
        ({"name": "Dense"}, "lower-case letters"),
    ],
)
def test_a_refused_template_keeps_what_was_typed(client, typed, words):
    page = send(client, f"{TEMPLATES}add/", **{"name": "new", "least_cpus": "8", "region": "as-typed"} | typed).text
    assert (words in page, 'value="as-typed"' in page, NodeTemplate.objects.count()) == (True, True, 0)


def test_a_node_type_cannot_change_under_its_templates_or_groups(client, api, team, load):
    api.patch("/node-templates/team", json={"cpu_overcommit_type": "ENABLED"})
    address = f"{TYPES}{NodeType.objects.get(name='lab-server').pk}/change/"
    assert "team could no longer have this type" in send(client, address, allows_overcommit=None).text
    assert send(client, address, cpus=16).status_code == 302
    load("lab", host("a"))
    api.post("/node-groups", json={"name": "g", "node_template": "team", "source": "lab", "size": 0})
    assert client.post(address).status_code == 403


def test_a_group_adopts_nodes_by_name_and_is_kept_while_it_has_machines(client, api, team, load):
    lab = load("lab", host("a"), host("B,2"), host("weak", cpus=2))
    new = {"name": "g", "node_template": team["id"], "source": lab.pk}
    assert "no node named c." in send(client, f"{GROUPS}add/", **new, nodes="a, c").text
    assert "weak has 2 CPUs and needs 32" in send(client, f"{GROUPS}add/", **new, nodes="weak").text
    assert "Fill in either" in send(client, f"{GROUPS}add/", **new).text
    send(client, f"{GROUPS}add/", **new, nodes=' A\r\n\r\n"B,2"')
    group = NodeGroup.objects.get()
    assert ">a is already in the node group g." in send(client, f"{GROUPS}add/", **new | {"name": "h"}, nodes="a").text
    send(client, f"{GROUPS}{group.pk}/change/")
    assert [node.name for node in group.nodes()] == ["a", "B,2"]
    send(client, f"{GROUPS}{group.pk}/change/", nodes="a")
    affinities = [{"key": "team", "operator": "IN", "values": ["vision"]}]
    api.post("/machines", json={"scheduling": {"node_affinities": affinities}})
    page = client.post(f"{GROUPS}{group.pk}/delete/", {"post": "yes"}, follow=True).text
    assert ("still has machines on a." in page, "1 adopted" in page) == (True, True)


def test_a_group_of_made_nodes_is_resized_and_deleted(client, team, load, nodes):
    lab = load("lab", host("a"))
    send(client, f"{GROUPS}add/", name="g", node_template=team["id"], source=lab.pk, size=1)
    address = f"{GROUPS}{NodeGroup.objects.get().pk}/"
    assert "node-group-name+in+g" in client.get(f"{address}change/").text
    send(client, f"{address}change/", size=3)
    assert len(nodes()) == 4
    client.post(f"{address}delete/", {"post": "yes"})
    assert (list(nodes()), NodeGroup.objects.count()) == (["a"], 0)


@pytest.mark.parametrize(("kind", "name"), [("nodetype", "c2-node-60-240"), ("size", "m"), ("region", "eu-west")])
def test_a_name_that_is_taken_is_refused_in_plain_words(client, kind, name):
    refused = send(client, f"/admin/catalog/{kind}/add/", name=name)
    assert refused.context["adminform"].form.errors["name"] == ["That name is taken."]
