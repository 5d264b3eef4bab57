"""Saying what a file's columns are: in the preview, to the command and to the API."""

import html
import io
import re

import httpx
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from dashboard.accounts.models import AuditEntry
from dashboard.accounts.tokens import make_token
from dashboard.inventory.models import Source

FIRST = "Rechner;Kerne;RAM;Besitzer\na;64;524288;Ada\n"
NEXT = "RAM,Besitzer,Rechner,Kerne\n65536,Bo,b,16\n"
USES = ["Rechner=name", "Kerne=cpus", "RAM=memory_mib", "Besitzer=label"]


class Preview:
    """Sends back what the page's form holds."""

    def __init__(self, client, text, **fields):
        self.client = client
        self.page = client.post("/sources/import/", {"file": SimpleUploadedFile("lab.csv", text.encode())} | fields)

    @property
    def text(self):
        return html.unescape(self.page.text)

    def send(self, **changes):
        form = dict(re.findall(r'<input type="(?:hidden|text)" name="(\w+)" value="([^"]*)"', self.page.text))
        form["column"] = [html.unescape(it) for it in re.findall(r'<option value="([^"]+)" selected', self.page.text)]
        self.page = self.client.post("/sources/import/", form | changes)
        return self.page


@pytest.fixture
def preview(client_as, admin):
    return lambda text, **fields: Preview(client_as(admin), text, **fields)


@pytest.fixture
def command(tmp_path, db):
    def run(text, *words):
        (tmp_path / "lab.csv").write_text(text)
        call_command("import", tmp_path / "lab.csv", "--source", "lab", *words, stdout=(out := io.StringIO()))
        return out.getvalue()

    return run


@pytest.fixture
def nodes(api_as, admin):
    api = api_as(admin)
    return lambda: [(it["name"], it["total"]["memory_gib"], it["labels"]) for it in api.get("/nodes").json()["items"]]


def test_a_file_that_cannot_be_read_is_explained_in_its_preview_and_the_next_needs_nothing(preview, nodes):
    first = preview(FIRST)
    assert 'Choose a column to read as "Name" and "CPUs"' in first.text
    assert "may be in megabytes. Choose the column's unit." in first.text
    assert first.send().status_code == 200
    first.send(column=USES)
    assert ("1 node with 64 CPUs" in first.text, nodes()) == (True, [])
    assert first.send().url == "/nodes/?source=lab"
    assert nodes() == [("a", 512, {"besitzer": "Ada"})]

    second = preview(NEXT)
    assert ('<option value="" selected>Memory, in MB<' in second.text, second.text.count("as last time")) == (True, 4)
    second.send()
    assert nodes() == [("b", 64, {"besitzer": "Bo"})]


def test_the_command_and_the_api_follow_what_the_preview_chose(preview, command, api_as, admin, nodes):
    first = preview(FIRST)
    first.send(column=USES)
    first.send()
    assert '"RAM" as memory_mib' in command(NEXT)
    assert nodes() == [("b", 64, {"besitzer": "Bo"})]
    reply = api_as(admin).post("/sources/lab/import", content=FIRST).json()
    assert (reply["source"]["node_count"], reply["columns"]["RAM"]) == (1, "memory_mib")
    assert nodes() == [("a", 512, {"besitzer": "Ada"})]
    assert api_as(admin).post("/sources/other/import", content=FIRST).status_code == 422


def test_the_command_lists_every_fault_and_how_to_answer(command, nodes):
    with pytest.raises(CommandError) as caught:
        command(FIRST)
    header, memory, how = str(caught.value).splitlines()
    assert ("are missing" in header, "megabytes" in memory, '--column "Rechner=USE"' in how) == (True, True, True)
    command(FIRST, *(f"--column={use}" for use in USES))
    assert nodes() == [("a", 512, {"besitzer": "Ada"})]


def test_the_api_takes_choices_and_a_refused_file_leaves_them_as_they_were(api_as, admin, nodes):
    api = api_as(admin)
    assert api.post("/sources/lab/import", content=FIRST, params={"column": USES}).status_code == 200
    refused = api.post("/sources/lab/import", content=f"{NEXT}1,Cy,c,many", params={"column": "RAM=memory_gib"})
    assert (refused.status_code, refused.json()["fields"]) == (422, ["cpus"])
    api.post("/sources/lab/import", content=NEXT)
    assert nodes() == [("b", 64, {"besitzer": "Bo"})]


def test_a_choice_that_changes_no_node_is_kept_and_recorded(command, preview):
    command("name,cpus,Owner\na,4,Ada")
    command("name,cpus,Owner\na,4,Ada", "--column", "Owner=ignore")
    assert '<option value="" selected>Ignore<' in preview("name,cpus,Owner\na,4,Ada").text
    assert AuditEntry.objects.filter(action="changed how files are read for source").count() == 1


def test_another_source_named_in_the_preview_is_previewed_with_its_own_choices_first(command, preview, nodes):
    command(FIRST, *(f"--column={use}" for use in USES))
    second = preview(NEXT, source="new")
    assert second.send(source="lab").status_code == 200
    assert ("1 is not in this file and will be removed" in second.text, nodes()[0][0]) == (True, "a")


def test_a_wrong_tick_or_name_is_put_right_without_another_upload(connect, preview):
    connect("here")
    prices = preview("provider,instance_type,cpus,usd_per_hour\naws,t3.small,2,0.02", source="here")
    assert ("The file lists cloud prices" in prices.text, "cannot replace it" in prices.text) == (True, True)
    prices.send(source="deal", prices="on")
    prices.send(prices="on")
    assert Source.objects.get(name="deal").node_count == 1


def test_headings_stay_text_in_the_preview(preview):
    page = preview('name,cpus,"<b>""x=y"\na,4,<i>')
    page.send(column=['<b>"x=y=label'])
    assert ('<b>"x' not in page.page.text, "<i>" not in page.page.text, "b_x_y=<i>" in page.text) == (True, True, True)


def test_a_very_wide_table_lists_its_read_columns_and_counts_the_rest(preview):
    page = preview(",".join([*(f"k{number}" for number in range(120)), "name", "cpus"]) + "\n" + "," * 120 + "a,4")
    assert ("20 more columns are not read" in page.text, '<option value="" selected>CPUs<' in page.text) == (True, True)
    assert page.send().status_code == 302


def test_only_an_admins_token_may_send_a_large_file(site, admin, member):
    def upload(user):
        headers = {
            "Authorization": f"Bearer {make_token(user, 'ci')}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        content = "name,cpus,notes\n" + "".join(f"n{number},4,{'x' * 90_000}\n" for number in range(40))
        return httpx.post(
            f"{site}/api/v1/sources/lab/import", content=content, headers=headers, trust_env=False, timeout=60
        )

    assert upload(member).status_code == 413
    assert upload(admin).json()["source"]["node_count"] == 40


def test_the_preview_says_when_a_source_would_stop_taking_simulated_machines(preview, command):
    table, warning = "name,cpus\na,4\n", "take simulated machines now, and will no longer"
    command(table, "--simulate")
    assert warning in preview(table, source="lab").text
    assert warning not in preview(table, source="lab", simulate="on").text
