import html
import re
from dataclasses import asdict

import pytest
from django.core.management import call_command

from dashboard.accounts.models import Project
from dashboard.inventory.models import Source
from dashboard.inventory.sources import add_source
from scheduler_core.providers.local.plain import plain_traits
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.registry import KINDS

FORM = {"name": "lab", "hosts": "a\r\n\r\n b, c ", "key": "the-secret-key", "speed": "fast", "reserve": "0,5"}


@pytest.fixture
def visitor(client_as, admin):
    return client_as(admin)


def carried(page):
    return html.unescape(re.search(r'name="typed_secrets" value="([^"]+)"', page.text)[1])


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.reader])
def test_every_kind_has_a_form_with_a_label_on_each_setting(visitor, client_as, member, kind):
    page = visitor.get(f"/sources/add/{kind}/")
    for name, info in KINDS[kind].config.model_fields.items():
        assert info.title
        assert f'name="{name}"' in page.text
    assert "Test connection" in page.text
    assert client_as(member).get(f"/sources/add/{kind}/").status_code == 403


@pytest.mark.parametrize("kind", ["local", "threefold", "prices"])
def test_an_untouched_form_stores_only_defaults(visitor, kind):
    form = visitor.get(f"/sources/add/{kind}/").context["form"]
    data = {field.name: field.value() for field in form if field.value() not in (None, False)}
    assert visitor.post(f"/sources/add/{kind}/", data).status_code == 302
    assert Source.objects.get().config == {}


def test_a_test_stores_nothing_shows_no_secret_and_loses_none(lab, visitor):
    lab.during = lambda site: site.pins.setdefault("host key of a", "ssh-ed25519 AAAA")
    page = visitor.post("/sources/add/ssh/", FORM | {"test": "1"})
    assert "Logged in with [secret]." in page.text
    assert "Install Podman." in page.text
    assert "the-secret-key" not in page.text
    assert not Source.objects.exists()
    visitor.post("/sources/add/ssh/", FORM | {"key": "", "typed_secrets": carried(page), "sync_seconds": "5 min"})
    source = Source.objects.get()
    assert source.config == {"hosts": ["a", "b", "c"], "speed": "fast", "reserve": 0.5}
    assert (source.settings.key.get_secret_value(), source.sync_seconds) == ("the-secret-key", 300)
    assert not source.pins.exists()


@pytest.mark.parametrize(
    ("wrong", "field"), [({"hosts": ""}, "hosts"), ({"name": "a b"}, "name"), ({"sync_seconds": "1s"}, "sync_seconds")]
)
def test_an_error_stands_at_its_field(lab, visitor, wrong, field):
    page = visitor.post("/sources/add/ssh/", FORM | wrong)
    assert list(page.context["form"].errors) == [field]
    assert f'href="#id_{field}"' in page.text  # from the top, since it may be a screen further down
    assert carried(page)


def test_settings_keep_or_remove_a_saved_secret_and_give_the_source_to_a_project(connect, visitor):
    connect(passphrase="open-sesame")
    assert "open-sesame" not in visitor.get("/sources/lab/settings/").text
    changes = {"key": "", "remove_passphrase": "on", "allow_launch": "on", "projects": [Project.default().pk]}
    visitor.post("/sources/lab/settings/", FORM | changes)
    source = Source.objects.get()
    assert list(source.settings.secret_texts()) == ["the-secret-key", ""]
    assert (source.allow_launch, source.projects.get().name) == (True, "default")


def test_only_host_keys_can_be_forgotten(connect, lab, visitor):
    source = connect()
    for name in ("host key of a", "account"):
        lab.site.pins.setdefault(name, "value")
    assert "Host key of a" in visitor.get("/sources/lab/settings/").text
    for pin in source.pins.all():
        visitor.post(f"/sources/lab/pins/{pin.pk}/forget/")
    assert source.pins.get().name == "account"


def test_the_first_run_page_adds_each_network_and_the_prices_in_one_click(visitor):
    presets = re.findall(r'name="preset" value="([^"]+)"', visitor.get("/").text)
    for preset in presets * 2:
        assert visitor.post("/sources/add-preset/", {"preset": preset}).status_code == 302
    networks = [source.settings.network for source in Source.objects.filter(kind="threefold")]
    assert (networks, Source.objects.filter(kind="prices").count()) == (["main", "test", "qa", "dev"], 1)


def test_a_price_table_is_imported_replaced_and_kept_apart_from_node_files(visitor, tmp_path, api_as, admin):
    table = tmp_path / "deal.csv"
    table.write_text("provider,instance_type,region,cpus,memory_gib,usd_per_hour\naws,t3.small,us-east-1,2,2,0.02\n")
    call_command("import", table, source="deal", prices=True)
    table.write_text(table.read_text().replace("0.02", "0.01"))
    with table.open("rb") as file:
        preview = visitor.post("/sources/import/", {"file": file, "source": "deal", "prices": "on"})
    visitor.post("/sources/import/", {"upload": preview.context["upload"], "source": "deal", "prices": "on"})
    [offer] = api_as(admin).get("/nodes").json()["items"]
    assert (offer["kind"], offer["usd_per_hour"], Source.objects.get().status) == ("offer", 0.01, "ok")
    with table.open("rb") as file:
        assert "cannot replace it" in visitor.post("/sources/import/", {"file": file, "source": "deal"}).text


def test_the_preview_counts_each_model_of_card(visitor, tmp_path):
    (table := tmp_path / "mixed.csv").write_text("name,cpus,gpu\nbox,8,1x A100 80GB + 3x T4")
    with table.open("rb") as file:
        preview = visitor.post("/sources/import/", {"file": file, "source": "lab"})
    assert "<div>1 × A100 80 GB</div><div>3 × T4</div>" in preview.text


def test_a_price_table_named_as_a_preset_does_not_stand_in_its_way(visitor):
    add_source("prices", "prices", {"origin": "table"})
    assert 'value="prices" disabled' not in visitor.get("/sources/add/").text
    visitor.post("/sources/add-preset/", {"preset": "prices"})
    assert Source.objects.get(name="prices-2").reads_itself
    assert 'value="prices" disabled' in visitor.get("/sources/add/").text


def test_every_fault_is_shown_at_once_and_settings_go_by_their_titles(visitor):
    def errors(**typed):
        return visitor.post("/sources/add/ssh/", {"name": "lab"} | typed).context["form"].errors

    assert errors(default_cpus="-1").keys() == {"hosts", "private_key", "default_cpus"}
    assert errors(name="Our lab", test="1").keys() == {"name"}
    assert errors(hosts="lab@192.0.2.7", private_key="~/.ssh/id")["private_key"][0].startswith("“Private key” is not")


def test_a_source_that_cannot_be_read_says_why_in_the_pages_words(connect, lab, visitor):
    lab.error = ProviderError("It is not reached: [Errno 111] Connection refused.")
    connect()
    assert "It is not reached: Connection refused." in visitor.get("/sources/").text


def test_only_admins_read_why_no_container_starts(connect, visitor, client_as, member):
    connect()
    Source.objects.update(declared_traits=asdict(plain_traits(["runc create failed."], has_mounts=False)))
    assert "runc create failed." in visitor.get("/sources/").text
    page = client_as(member).get("/sources/").text
    assert ("runc" in page, "only admins may launch one" in page) == (False, True)


def test_each_kind_stands_under_a_heading_that_is_true_of_it(visitor):
    sections = visitor.get("/sources/add/").text.split('<div class="section-head">')[1:4]
    own, for_rent, accounts = (set(re.findall(r'<h3 class="grow">([^<]+)', section)) for section in sections)
    assert own >= {"Servers over SSH", "Kubernetes", "OpenStack", "Slurm"}
    assert (for_rent, accounts) == ({"ThreeFold Grid", "Cloud prices"}, {"AWS", "Google Cloud", "Azure"})
