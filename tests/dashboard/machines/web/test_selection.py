import re
from datetime import timedelta
from html import unescape
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import AuditEntry, Project
from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from dashboard.notifications.models import Notification
from tests.clients import Filled

PATH = "/machines/selected/"
HOUR = timedelta(hours=1)


@pytest.fixture
def client(client_as, member):
    return client_as(member)


@pytest.fixture
def run(world, member, wait):
    def run(name, limit="2h", gpus=0, user=member, **options):
        request = {"machine": {"name": name}, "resources": {"gpus": gpus}, "scheduling": {"max_run_duration": limit}}
        [machine] = launch(user, LaunchRequest(request, **options))
        wait()
        return Machine.objects.get(pk=machine.pk)

    return run


def words(reply):
    return " ".join(unescape(re.sub("<[^>]+>", " ", reply.text.partition("<main")[2])).split())


def ask(client, action, *machines, **more):
    return client.get(PATH, {"action": action, "machine": [machine.pk for machine in machines], **more})


def answer(client, question, **typed):
    ticked = re.findall(r'name="machine" value="([^"]+)"', question.text)
    return client.post(PATH, Filled(question).data | {"machine": ticked} | typed, follow=True)


def states():
    return dict(Machine.objects.values_list("name", "state"))


def test_one_question_names_what_each_machine_loses_and_deletes_them_all(world, run, client, wait):
    machines = run("holder", gpus=2), run("notebook"), run("queued", gpus=1, wait=True)
    run("bystander")
    question = ask(client, "delete", *machines, list="q=e&owner=me")
    for said in (
        "Delete 3 machines?",
        "the files of 2 of them are erased for good",
        "holder Running 2 × A100 80 GB",
        "It gives up its wait for capacity.",
    ):
        assert said in words(question)
    assert "deleting" not in states().values()
    report = answer(client, question)
    assert report.redirect_chain == [("/machines/?q=e&owner=me", 302)]
    assert "Deleting 3 machines: holder, notebook, queued." in words(report)
    assert "Deleting 3" not in words(client.get("/machines/?q=e"))
    wait()
    assert states() == {"holder": "deleted", "notebook": "deleted", "queued": "deleted", "bystander": "running"}
    assert (len(world.machines), AuditEntry.objects.filter(action="deleted machine").count()) == (1, 3)


def test_the_question_leaves_out_what_cannot_be_done_and_says_why(run, client):
    machines = run("holder", gpus=2), run("queued", gpus=1, wait=True), run("theirs", user=ensure_user("ada", "member"))
    question = ask(client, "stop", *machines, Machine(pk=uuid4()))
    for said in ("Stop holder?", "It has not started yet", "the owner of theirs, ada", "1 no longer exists."):
        assert said in words(question)
    answer(client, question)
    assert states() == {"holder": "stopping", "queued": "waiting", "theirs": "running"}


@pytest.mark.parametrize("action", ["start", "stop", "extend", "delete"])
def test_another_members_machine_is_refused_by_itself_and_a_viewer_outright(run, client, client_as, viewer, action):
    theirs, own = run("theirs", user=ensure_user("ada", "member")), run("own")
    ends = {f"shown_end-{one.pk}": one.expires_at.isoformat() for one in (theirs, own)}
    sent = {"action": action, "machine": [theirs.pk, own.pk], "by": "1h", **ends}
    assert client_as(viewer).post(PATH, sent).status_code == 403
    report = words(client.post(PATH, sent, follow=True))
    assert re.search(r"own\. 1 machine was not \w+ theirs : Only admins and the owner of theirs", report)
    assert Machine.objects.get(name="theirs").progress == theirs.progress


def test_an_admin_is_told_whose_they_are_and_the_owner_hears_of_each(run, client_as, admin, member):
    question = ask(client := client_as(admin), "stop", run("first"), run("second"), run("own", user=admin))
    assert "2 of them are someone else’s" in words(question)
    answer(client, question)
    told = " ".join(Notification.objects.filter(user=member).values_list("title", flat=True))
    assert ("first" in told, "second" in told, "own" in told) == (True, True, False)


@pytest.mark.parametrize(
    ("typed", "state", "said"),
    [
        ({}, "stopped", "Starting small. 1 machine was not started large : "),
        ({"wait": "on"}, "waiting", "Starting small. Waiting for capacity: large."),
    ],
)
def test_a_start_without_capacity_is_reported_or_waits_and_the_rest_start(run, client, wait, typed, state, said):
    machines = run("large", gpus=2), run("small")
    answer(client, ask(client, "stop", *machines)), wait()
    run("taker", gpus=1)
    assert said in words(answer(client, ask(client, "start", *machines), **typed))
    wait()
    assert states() == {"large": state, "small": "running", "taker": "running"}


def test_each_is_extended_from_its_own_end_and_once_however_often_it_is_sent(run, client):
    machines = run("short", "1h"), run("long", "5h")
    question = ask(client, "extend", *machines)
    for _ in range(2):
        assert "Extended 2 machines: short, long." in words(answer(client, question, by="1 H"))
    ends = dict(Machine.objects.values_list("name", "expires_at"))
    assert ends == {machine.name: machine.expires_at + HOUR for machine in machines}


def test_an_extension_to_a_date_reports_the_machine_that_already_ends_later(run, client):
    short, long = run("short", "1h"), run("long", "5h")
    until = short.expires_at + HOUR
    report = words(answer(client, ask(client, "extend", short, long), until=until.isoformat()))
    assert "Extended short. 1 machine was not extended long : An extension must end later" in report
    assert Machine.objects.get(name="short").expires_at == until


def test_a_length_without_a_unit_keeps_the_question_and_what_was_typed(run, client):
    reply = answer(client, ask(client, "extend", run("first"), run("second")), by="4")
    assert (reply.status_code, 'value="4"' in reply.text) == (422, True)
    assert re.search("Extend 2 machines.*Add a unit", words(reply))


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"action": "delete"}, "No machine is ticked"),
        ({"action": "delete", "machine": "first"}, "other than its id"),
        ({"action": "burn", "machine": uuid4()}, "press Start, Stop, Extend or Delete"),
        (
            {"action": "delete", "machine": [uuid4() for _ in range(101)]},
            "101 machines are ticked, and one action takes at most 100",
        ),
    ],
)
def test_a_selection_that_cannot_be_read_is_refused_with_its_cause(client, sent, cause):
    for reply in (client.get(PATH, sent), client.post(PATH, sent)):
        assert (reply.status_code, cause in reply.text) == (422, True)


@pytest.mark.parametrize("action", ["start", "stop", "extend", "delete"])
def test_a_question_about_more_machines_costs_no_more_queries(run, client, wait, action):
    def queries():
        run("running"), answer(client, ask(client, "stop", run("stopped"))), wait()
        machines = list(Machine.objects.all())
        with CaptureQueriesContext(connection) as made:
            ask(client, action, *machines)
        return len(made)

    assert queries() == queries()


def test_a_rows_start_leads_back_to_the_list_as_it_was(run, client, wait):
    answer(client, ask(client, "stop", machine := run("first"))), wait()
    assert (
        client.post(f"/machines/{machine.pk}/start/", {"list": "q=fir&sort=name"}).url == "/machines/?q=fir&sort=name"
    )


def test_a_deleted_machine_is_not_asked_about_again(run, client):
    page = run("first").get_absolute_url()
    client.post(f"{page}delete/")
    assert client.get(f"{page}delete/").url == page


def test_a_locked_time_limit_says_that_stop_and_start_renew_it_and_they_do(world, client, start, act, wait):
    limit = {"scheduling": {"max_run_duration": "2h"}}
    MachineTemplate.objects.create(name="fixed", request=limit, locked=["scheduling.max_run_duration"])
    machine = start(template="fixed")
    page, end = f"/machines/{machine['id']}/", Machine.objects.get().expires_at
    for address in (page, f"{page}extend/"):
        assert "cannot be extended. Stop and Start renew it. The files are kept" in words(client.get(address))
    wait(hours=1), act(machine, "stop"), wait(), act(machine, "start"), wait()
    assert Machine.objects.get().expires_at == end + HOUR
    Project.objects.update(max_lifetime_seconds=86400)
    assert "renew it, within its project's maximum lifetime." in words(client.get(page))
