from dataclasses import asdict

from dashboard.inventory.models import Source
from scheduler_core.providers.local.plain import plain_traits
from tests.fixtures import host


def test_only_admins_are_sent_why_no_container_starts(load, api_as, admin, member):
    load("lab", host("n0"), simulate=False)
    Source.objects.update(declared_traits=asdict(plain_traits(["runc create failed."], has_mounts=False)))
    assert api_as(admin).get("/sources/lab").json()["caveats"][-1] == "No container starts here. runc create failed."
    told = [api_as(member).get("/sources/lab").json(), *api_as(member).get("/sources").json()["items"]]
    assert [one["caveats"] for one in told] == [["A plain process is not isolated, so only admins may launch one."]] * 2
