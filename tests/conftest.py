import gc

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
from tests.clients import ApiClient, QuickHandler

pytest_plugins = [
    "tests.fixtures",
    "tests.distribution",
    "tests.rigs.nginx",
    "tests.rigs.gateway.real_machines",
    "tests.rigs.gateway.web_app",
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "database: given by itself to every test that uses the database")
    config.addinivalue_line("markers", "slow: runs a whole Nodeyard or walks every route, so only with SLOW=1")


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests stay to the end, so no collection needs to look at them again


def pytest_itemcollected(item):
    if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
        item.add_marker("database")
    if "site" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _quick_clients():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("django.test.client.ClientHandler", QuickHandler)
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
