import pytest

from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Node, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.models import Machine
from scheduler_core.model.node import Workload
from tests.fixtures import NO_SUCH_ID, host


def node_id(name):
    return str(Node.objects.get(name=name).pk)


def test_rows_carry_the_reason_and_the_machines_price_in_the_order_of_the_policy(compose):
    page = compose("gpus=1").submit(apply="policy=cheapest")
    assert page.buttons("launch") == [node_id("t4"), node_id("a100")]
    assert "2 nodes fit now Simulated" in page.text
    assert "Cheapest, at $0.50" in page.text
    assert "$2.00/h" in page.text
    assert [(row.remaining, row.dropped, row.why) for row in page.response.context["funnel"][:3]] == [
        (3, 0, "3 simulated"),
        (3, 0, ""),
        (2, 1, "plain: needs 1 GPU, has none"),
    ]


def test_a_row_that_takes_no_launch_says_why(compose, load):
    load("list", host("listed"), simulate=False)
    page = compose()
    assert "4 nodes fit now 3 of them Simulated" in page.text
    assert node_id("listed") not in page.buttons("launch")
    assert "No launch here: list can be searched, but takes no launches" in page.text


def test_capacity_on_a_read_only_source_leads_an_admin_to_its_setting(compose, admin):
    Source.objects.update(allow_launch=False)
    as_member, as_admin = compose("gpus=1"), compose("gpus=1", admin)
    assert "2 nodes fit now, but launches are not allowed there yet" in as_member.text
    assert "the source lab is read-only until an admin allows launches" in as_member.text
    assert "no line to join" not in as_member.text
    assert 'href="/sources/lab/settings/#id_allow_launch"' in as_admin.response.text


def test_a_plain_process_is_named_before_launch_and_closed_to_members(compose, admin):
    plain = {"launches": True, "runtime": "Plain process", "isolated": False, "caveats": ["No limits."]}
    with changing_fleet():
        Source.objects.update(declared_traits=plain)
    assert "A machine on lab is a plain process. No limits." in compose("", admin).text
    assert not compose().buttons("launch")


def test_a_viewer_searches_but_cannot_launch(compose, viewer):
    page = compose("", viewer)
    assert "3 nodes fit now" in page.text
    assert not page.buttons("launch") + compose("count=2", viewer).buttons("launch_all")
    assert page.submit(launch=node_id("t4")).response.status_code == 403


def test_the_first_button_which_enter_presses_does_nothing_but_search(compose):
    page = compose()
    form = next(element for element, attrs in page.all("form") if attrs.get("id") == "composer")
    assert form.children[0].name == "button"
    assert "name" not in dict(form.children[0].attributes)


def test_no_match_names_the_block_and_marks_its_field(compose):
    page = compose("gpus=8")
    assert "Nothing fits now: no node has 8 free GPUs" in page.text
    assert "is-blocking" in page.response.context["form"]["gpus"].css_classes()


@pytest.mark.parametrize(
    "query", ["gpus=8", "gpus=1&gpu_models=H100", "country=Peru&cpus=100", "template=big", "instance_type=xl%2Bv100"]
)
def test_each_suggestion_gives_the_count_that_it_promises(compose, query):
    MachineTemplate.objects.create(name="big", request={"resources": {"gpus": 8}, "filters": {"city": "Lima"}})
    page = compose(query)
    assert page.response.context["suggestions"]
    for suggestion in page.response.context["suggestions"]:
        assert page.submit(apply=suggestion.edits).response.context["result"].count == suggestion.count


def test_a_pinned_node_gives_every_reason_and_can_be_unpinned(compose):
    page = compose(f"node={node_id('t4')}&gpu_models=A100&cpus=32")
    assert "Only on t4 Simulated This request never fits on t4" in page.text
    assert "Use any node 1 node" in page.text
    assert [reason.requirement for reason in page.response.context["miss"].reasons] == [
        "resources.gpu_models",
        "resources.cpus",
    ]
    assert "1 node fits now" in page.submit(apply="node=").text
    assert "the chosen node no longer exists" in compose(f"node={NO_SUCH_ID}").text


def test_misses_tell_never_from_full_and_any_node_can_be_asked_about(compose, load):
    load("lab", host("gpu-1", gpus=2, workloads=(Workload("w", gpus=1),)), host("gpu-10", gpus=2), host("plain"))
    text = compose("gpus=2").text
    assert "needs 2 GPUs, 1 free · for now Full right now" in text
    assert "Never fits" in text

    def asked(name):
        return [
            (miss.view.node.name, bool(miss.reasons))
            for miss in compose(f"gpus=2&why={name}").response.context["misses"]
        ]

    assert asked("GPU-1") == [("gpu-1", True)]
    assert asked("gpu-") == [("gpu-1", True), ("gpu-10", False)]
    assert "No node is named other" in compose("why=other").text


def test_a_row_launches_on_its_node_once_however_often_it_is_pressed(compose):
    page = compose("gpus=1")
    addresses = {page.submit(launch=node_id("a100"), machine_name="train").address for _ in range(2)}
    machine = Machine.objects.get()
    assert addresses == {machine.get_absolute_url()}
    assert (machine.name, machine.node_name, machine.resources["cpus"]) == ("train", "a100", 8)


def test_several_machines_launch_together_or_say_how_many_fit(compose):
    page = compose("gpus=1&count=7")
    assert "There is capacity for 6 of the 7 machines" in page.text
    assert not page.buttons("launch") + page.buttons("launch_all")
    page.submit(apply="count=6").submit(launch_all="")
    assert Machine.objects.count() == 6


def test_a_refused_launch_keeps_all_input(compose, load):
    page, chosen = compose("gpus=1"), node_id("a100")
    load("lab", host("a100", gpus=4, workloads=(Workload("w", gpus=4),)))
    page = page.submit(launch=chosen, startup_script="echo kept", machine_name="train")
    assert page.response.status_code == 409
    assert "Nothing was launched" in page.text
    assert (page.value("startup_script"), page.value("machine_name")) == ("echo kept", "train")


def test_a_field_that_only_admins_may_set_is_refused_beside_it(compose):
    page = compose("aws_subnet_id=subnet-1").submit(launch=node_id("plain"))
    assert "only what an admin listed" in page.errors("aws_subnet_id")
    assert not Machine.objects.exists()


def test_why_not_leaves_out_sources_that_were_not_chosen_unless_asked_by_name(compose, load):
    load("other", *(host(f"other-{number}", gpus=8, cpus=64, country="Belgium", city="Ghent") for number in range(9)))
    query = "sources=lab&gpus=1&cpus=64&country=Belgium&city=Ghent"
    missed = [miss.view.node.name for miss in compose(query).response.context["misses"]]
    assert missed == ["a100", "t4", "plain"]
    assert "is on other, not lab" in compose(f"{query}&why=other-3").text


def test_the_summary_of_errors_says_each_once_and_names_its_field_once(compose):
    def summary(query):
        return compose(query).text.partition("cannot be searched yet")[2].partition("Why not")[0].strip()

    assert summary("gpus=two").startswith("GPUs: Enter a number")
    assert summary("max_run_duration=500d").count("Time limit") == 1
    assert summary("provisioning_model=SPOT&automatic_restart=true").count("conflicts with") == 1


def test_with_no_node_in_service_the_page_leads_to_the_sources(compose, load, admin):
    assert "in service" not in compose("gpus=99").text + compose("cloud=aws").text
    load("lab", host("n0", status="down"))
    assert "No such node is in service. Ask an admin" in compose().text
    assert "No such node is in service. See the sources" in compose(user=admin).text
