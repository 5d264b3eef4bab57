import pytest
from django.db import connection

from dashboard.accounts.first_users import ensure_user
from dashboard.base.stored_requests import follow_rename
from dashboard.machines.actions.handing_over import hand_over

TEAMS, MINE = "the-teams-secret", "my-own-secret"


def all_that_is_stored():
    with connection.cursor() as cursor:
        rows = []
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            rows += cursor.fetchall()
    return repr(rows)


@pytest.fixture
def template(api_as, admin):
    request = {"machine": {"env": {"TEAM": TEAMS, "BOTH": "theirs"}, "region": "here"}}
    assert api_as(admin).post("/templates", json={"name": "t", "request": request}).status_code == 201
    follow_rename("machine.region", "here", None)


def test_values_reach_the_machine_and_only_its_owner_sees_their_own(world, template, start, api, api_as, admin):
    machine = start(template="t", machine={"env": {"BOTH": MINE, "THREADS": 4}})
    assert world.created_as[machine["attempt_id"]].env == {"TEAM": TEAMS, "BOTH": MINE, "THREADS": "4"}
    assert api.get(f"/machines/{machine['id']}/env").json() == {"TEAM": None, "BOTH": MINE, "THREADS": "4"}
    assert api_as(admin).get("/templates/t").json()["request"]["machine"]["env"]["TEAM"] == TEAMS
    said = [
        all_that_is_stored(),
        repr(world.created_as),
        api_as(admin).get("/templates").text,
        api_as(admin).get("/templates/t/export").text,
        api.get("/templates/t").text,
        api.post("/schedule", json={"template": "t", "resources": {"gpus": 9}, "machine": {"env": {"A": MINE}}}).text,
        api.post("/pulumi/export", json={"template": "t", "machine": {"env": {"A": MINE}}}).text,
    ]
    assert [text for text in said if TEAMS in text or MINE in text] == []
    assert "never exported" in said[3]
    assert "never exported" in said[-1]


def test_only_its_owner_repeats_a_launch_with_its_variables(world, start, wait, read, api, api_as, admin):
    machine = start(resources={"cpus": 1}, machine={"env": {"A": MINE}})
    again = [one.post(f"/machines/{machine['id']}/launch-again").json()["items"][0] for one in (api, api_as(admin))]
    wait()
    assert [world.created_as[read(one)["attempt_id"]].env for one in again] == [{"A": MINE}, {}]
    hand_over(admin, machine["id"], heir := ensure_user("heir", "member"))
    assert api_as(heir).get(f"/machines/{machine['id']}/env").json() == {}


def test_the_composer_keeps_them_out_of_pages_addresses_and_the_database(world, template, client_as, member, wait):
    browser = client_as(member)
    form = {
        "env": f"# mine\r\nexport A = '{MINE}'\r\n",
        "command": "my-command",
        "instance_termination_action": "DELETE",
    }
    form |= {"template": "t", "page_id": "1"}
    page = browser.post("/compose/", form)
    address = page.context["draft"].address
    assert ("my-command" in address, "my-command" in browser.get(address).text) == (False, True)
    assert ("The template sets TEAM, BOTH." in page.text, "would set off" in page.text) == (True, False)
    saving = browser.post("/compose/", form | {"save": "", "query_name": "q"})
    assert "cannot hold variables" in saving.text
    exported = browser.post("/compose/", form | {"export": ""}, follow=True)
    browser.post("/compose/", form | {"launch_all": ""}), wait()
    assert [attempt.env["A"] for attempt in world.created_as.values()] == [MINE]
    said = page.text, saving.text, exported.text, all_that_is_stored()
    assert [text for text in said if TEAMS in text or MINE in text] == []


@pytest.mark.parametrize(
    "env",
    [[MINE], {f"A={MINE}": ""}, {"HOME": MINE}, {"A": None}, {"A": [MINE]}, {"A": f"{MINE}\0"}, {"A": MINE * 6000}],
)
def test_a_fault_is_named_without_the_value(api, env):
    reply = api.post("/machines", json={"machine": {"env": env}})
    assert (reply.status_code, "machine.env" in reply.text, MINE in reply.text) == (422, True, False)
