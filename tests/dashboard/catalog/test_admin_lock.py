import pytest
from django.db import connection

from dashboard.base.transactions import open_kind
from dashboard.catalog.models import Region
from dashboard.catalog.tenancy.models import NodeType


@pytest.fixture
def takes_lock(admin, client_as):
    browser = client_as(admin)

    def takes_lock(method, path, **form):
        kinds = set()

        def note(execute, *statement):
            kinds.add(open_kind())
            return execute(*statement)

        with connection.execute_wrapper(note):
            status = getattr(browser, method)(path, form).status_code
        return status, "writing" in kinds

    return takes_lock


def test_a_page_takes_the_fleets_lock_to_save_and_not_to_be_looked_at(takes_lock, member):
    region = f"/admin/catalog/region/{Region.objects.first().pk}"
    pages = [
        f"{region}/change/",
        f"{region}/delete/",
        "/admin/catalog/region/add/",
        f"/admin/catalog/nodetype/{NodeType.objects.first().pk}/delete/",
        f"/admin/accounts/user/{member.pk}/password/",
    ]
    assert {page: takes_lock("get", page) for page in pages} == dict.fromkeys(pages, (200, False))
    assert takes_lock("post", f"{region}/delete/", post="yes") == (302, True)
