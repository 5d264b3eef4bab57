"""The form shows three fields, and says what the folded ones hold."""

from dashboard.catalog.models import MachineTemplate
from tests.dashboard.composer.pages import elements


def fold(page):
    return next((element, attrs) for element, attrs in page.all("details") if attrs.get("id") == "more")


def said(page):
    return [(it.field.label, it.text) for it in page.response.context["folded_values"]]


def test_only_the_gpus_their_model_and_the_end_are_outside_the_fold(compose):
    page = compose()
    form = next(element for element, attrs in page.all("div") if attrs.get("id") == "fields")
    names = [
        {attrs["name"] for _, attrs in elements(part) if "name" in attrs and attrs.get("type") != "hidden"}
        for part in (form, fold(page)[0])
    ]
    assert names[0] - names[1] == {"gpus", "gpu_models", "until"}
    assert ("open" in fold(page)[1], said(page)) == (False, [])


def test_what_a_link_puts_in_the_fold_is_said_outside_it(compose):
    page = compose("gpus=1&clear=cpus&count=2&provisioning_model=SPOT&country=Belgium&has_gpu=on&sources=lab")
    assert said(page) == [
        ("Machines", "2"),
        ("Memory", "128 GiB"),
        ("Spot", "Yes"),
        ("Sources", "lab"),
        ("Country", "Belgium"),
        ("Has a GPU", ""),
    ]


def test_a_secret_is_named_and_not_shown(compose):
    page = compose().submit(env="TOKEN=hunter2", startup_script="echo hi")
    assert said(page) == [("Start-up script", ""), ("Variables and secrets", "")]
    assert "hunter2" not in page.html


def test_a_templates_limit_is_said_unless_until_takes_its_place(compose, time_machine):
    time_machine.move_to("2030-01-01T12:00Z")
    MachineTemplate.objects.create(name="day", request={"scheduling": {"max_run_duration": "1d"}})
    assert said(compose("template=day")) == [("Template", "day"), ("Time limit", "1 d")]
    assert said(compose("template=day&until=2030-01-04T18:00Z")) == [("Template", "day")]


def test_the_fold_opens_for_an_error_inside_it(compose):
    assert "open" in fold(compose("free_ips=x&starts_at=soon"))[1]
    assert "open" not in fold(compose("gpus=x"))[1]
