import pytest
from django.core.management import CommandError, call_command

from dashboard.accounts.first_users import ensure_admin
from dashboard.accounts.models import User


@pytest.fixture
def run(db, capsys):
    def output_of(*words):
        call_command(*words)
        (line,) = capsys.readouterr().out.splitlines()
        return line

    return output_of


@pytest.fixture
def owner_of(client):
    return lambda token: client.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"}).json()


@pytest.mark.parametrize(
    ("words", "role"), [(["ci"], "member"), (["admin"], "admin"), (["ci", "--role", "Viewer"], "viewer")]
)
def test_token_makes_a_missing_user_in_the_default_project(run, owner_of, words, role):
    assert owner_of(run("token", *words)) == {"username": words[0], "role": role}
    user = User.objects.get()
    assert [project.name for project in user.projects.all()] == ["default"]
    assert not user.has_usable_password()


def test_only_an_explicit_role_changes_an_existing_user(run, owner_of, viewer):
    assert owner_of(run("token", "Viewer")) == {"username": "viewer", "role": "viewer"}
    assert owner_of(run("token", "viewer", "--role", "admin"))["role"] == "admin"


def test_token_does_not_demote_the_last_admin(run, admin):
    with pytest.raises(CommandError, match="only admin"):
        run("token", "admin", "--role", "member")
    assert not admin.api_tokens.exists()


@pytest.mark.parametrize("name", ["", "two words", "x" * 151])
def test_token_refuses_an_unusable_name(run, name):
    with pytest.raises(CommandError, match="Cannot save the user"):
        run("token", name)


def test_login_prints_a_link_to_the_sites_address(run, settings, client, member):
    settings.SITE_URL = "http://localhost:8123"
    link = run("login", "member")
    assert link.startswith("http://localhost:8123/accounts/link/")
    assert client.get(link).url == "/"


def test_login_does_not_make_a_user(run):
    with pytest.raises(CommandError, match="No user is named “ci”"):
        run("login", "ci")


@pytest.mark.parametrize("command", ["login", "token"])
def test_a_disabled_user_gets_no_way_in(run, member, command):
    member.is_active = False
    member.save()
    with pytest.raises(CommandError, match="is disabled"):
        run(command, "member")


def test_the_first_admin_is_made_once(db):
    assert ensure_admin() == ensure_admin() == User.objects.get(username="admin", role="admin", is_staff=True)


def test_djangos_createsuperuser_makes_an_admin(run):
    run("createsuperuser", "--no-input", "--username=ops", "--email=ops@example.com")
    assert User.objects.get().is_admin
