import gc
import json as jsonlib

import pytest
from django.apps import apps
from django.core.management.color import no_style
from django.db import connection
from django.db.models.signals import post_migrate
from django.test import Client
from hypothesis import HealthCheck, settings

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.tokens import make_token
from dashboard.base.bulk import insert_many
from dashboard.base.static_files import StaticFilesMiddleware

pytest_plugins = ["tests.fixtures", "tests.distribution"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "database: given by itself to every test that uses the database")


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests stay to the end, so no collection needs to look at them again


def pytest_itemcollected(item):
    if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
        item.add_marker("database")


class ApiClient:
    """Calls /api/v1 with a token. `json` is encoded; `content` is sent as it is."""

    def __init__(self, token):
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def request(self, method, path, json=None, params=None, content=""):
        body = content if json is None else jsonlib.dumps(json, default=str)
        return self.client.generic(method, f"/api/v1{path}", body, "application/json", query_params=params)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def patch(self, path, **options):
        return self.request("PATCH", path, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)


@pytest.fixture(scope="session", autouse=True)
def _static_files_are_listed_once():
    """Every test client loads the middleware anew, and listing the files takes longer than most requests."""
    files, list_files = {}, StaticFilesMiddleware.add_files_from_finders

    def list_once(middleware):
        middleware.files = files
        if not files:
            list_files(middleware)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StaticFilesMiddleware, "add_files_from_finders", list_once)
        yield


@pytest.fixture
def admin(db):
    return ensure_user("admin", "admin")


@pytest.fixture
def member(db):
    return ensure_user("member", "member")


@pytest.fixture
def viewer(db):
    return ensure_user("viewer", "viewer")


@pytest.fixture
def api_as(db):
    return lambda user: ApiClient(make_token(user, "tests"))


@pytest.fixture
def client_as(db):
    def signed_in(user):
        client = Client()
        client.force_login(user)
        return client

    return signed_in


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """A test with real transactions ends by emptying every table. This puts back what the migrations seeded."""
    with django_db_blocker.unblock():
        seeded = [list(model.objects.all()) for model in apps.get_app_config("catalog").get_models()]

    def seed_again(**details):
        for rows in filter(None, seeded):
            if not type(rows[0]).objects.exists():
                insert_many(rows, keep_ids=True)
                for statement in connection.ops.sequence_reset_sql(no_style(), [type(rows[0])]):
                    connection.cursor().execute(statement)

    post_migrate.connect(seed_again, apps.get_app_config("catalog"), weak=False)
