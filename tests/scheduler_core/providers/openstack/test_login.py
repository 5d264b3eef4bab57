import time

import pytest
import yaml

from scheduler_core.providers.openstack import cloud
from scheduler_core.providers.protocol import LAUNCHER_SECONDS, Busy, ProviderError
from tests.rigs.clouds import nova_front
from tests.rigs.clouds.nova import answer, clouds_yaml


@pytest.fixture(autouse=True)
def _logged_out():
    cloud._session.cache_clear()


def logins(rig):
    return sum(request.url.endswith("/auth/tokens") for request in rig.sent)


def test_one_login_serves_many_calls_until_its_token_is_turned_down(rig):
    for _ in range(3):
        assert rig.launcher().list_machines() == {}
    assert logins(rig) == 1
    rig.control(revoke=True)
    assert (rig.launcher().list_machines(), logins(rig)) == ({}, 2)


def test_a_token_is_replaced_before_it_expires(rig):
    rig.control(token_seconds=60)
    rig.launcher().list_machines()
    rig.control(token_seconds=3600)
    rig.launcher().list_machines()
    tokens = [request.headers["X-Auth-Token"] for request in rig.sent if "/servers" in request.url]
    assert len(tokens) == len(set(tokens)) == 2


def test_an_application_credential_logs_in(rig):
    auth = {
        "auth_url": f"{rig.url}/identity",
        "application_credential_id": nova_front.CREDENTIAL_ID,
        "application_credential_secret": nova_front.CREDENTIAL_SECRET,
    }
    text = yaml.safe_dump({"clouds": {"openstack": {"auth": auth, "auth_type": "v3applicationcredential"}}})
    assert list(rig.nodes(clouds_yaml=text)) == ["host1", "host2", "host3"]


def test_nothing_is_read_from_the_servers_own_environment(rig, monkeypatch, tmp_path):
    (tmp_path / "clouds.yaml").write_text(clouds_yaml(rig.url, project="other"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    for name, value in {"OS_CLOUD": "lab", "OS_PROJECT_NAME": "other", "OS_PASSWORD": nova_front.PASSWORD}.items():
        monkeypatch.setenv(name, value)
    assert nova_front.OTHER_PROJECT not in rig.reader().check()[0].text
    with pytest.raises(ProviderError, match="Keystone refused the login") as caught:
        rig.reader(clouds_yaml=clouds_yaml(rig.url).replace(nova_front.PASSWORD, "not-the-one")).read()
    assert "not-the-one" not in str(caught.value)


def test_a_login_for_another_project_never_calls_our_machines_absent(rig):
    rig.launcher().observe(rig.attempt())
    with pytest.raises(ProviderError, match="another project"):
        rig.launcher(clouds_yaml=clouds_yaml(rig.url, project="other")).observe(rig.attempt())


def test_a_region_that_the_catalogue_lacks_is_named(rig):
    with pytest.raises(ProviderError, match="no public Nova in the region Mars"):
        rig.reader(clouds_yaml=clouds_yaml(rig.url, region_name="Mars")).read()


def test_a_member_is_told_every_right_that_it_lacks(rig):
    reader = rig.reader(clouds_yaml=clouds_yaml(rig.url, user="member"))
    with pytest.raises(ProviderError, match=r"os-hypervisors:list-detail.*resource_providers:list.*admin role"):
        reader.read()
    findings = reader.check()
    assert [finding.tone for finding in findings[:6]] == ["good", "bad", "bad", "warn", "warn", "warn"]
    assert "requested_destination" in findings[5].text


def test_the_check_finds_what_a_launch_would_miss(rig):
    def warnings(**settings):
        return " ".join(finding.text for finding in rig.reader(**settings).check() if finding.tone != "good")

    assert warnings(jump_host="gate.example.org") == ""
    assert "None of the machines' security groups lets ssh in" in warnings()
    told = warnings(default_image="Gone", network="nowhere", security_groups="web")
    assert all(part in told for part in ("no image Gone", "no network nowhere", "no security group web"))


def test_a_reading_waits_as_long_as_it_is_told_and_a_launcher_never_waits(rig, monkeypatch):
    pauses = []
    monkeypatch.setattr("scheduler_core.providers.web.time", type("Clock", (), {"sleep": pauses.append}))
    rig.intercept = lambda request, send: (
        answer(request, 429, Retry_After="7") if "/servers" in request.url and not pauses else send()
    )
    with pytest.raises(Busy) as caught:
        rig.launcher().observe(rig.attempt())
    assert (caught.value.wait_seconds, pauses) == (7, [])
    assert (len(rig.nodes()), pauses) == (3, [7])


def test_a_launchers_calls_share_one_time_limit(rig, monkeypatch):
    launcher = rig.launcher()
    launcher.observe(rig.attempt())
    later = time.monotonic() + LAUNCHER_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    with pytest.raises(Busy, match="in time"):
        launcher.observe(rig.attempt())


@pytest.mark.parametrize(("status", "page"), [(404, "<h1>Not Found</h1>"), (200, "<h1>Sign in</h1>"), (302, "")])
def test_a_proxys_page_never_passes_for_a_server_that_is_gone(rig, status, page):
    attempt = rig.attempt(handle={"server": nova_front.OTHER_PROJECT})
    rig.intercept = lambda request, send: (
        answer(request, status, page, Location=rig.url) if request.url.endswith(attempt.handle["server"]) else send()
    )
    with pytest.raises(ProviderError, match="is not Nova"):
        rig.launcher().observe(attempt)


def test_an_entry_without_a_region_keeps_to_the_one_that_it_first_met(rig):
    text = clouds_yaml(rig.url, region_name="")
    assert rig.nodes(clouds_yaml=text)["host1"].region == "RegionOne"
    rig.control(regions=["Annex", "RegionOne"], revoke=True)
    cloud._session.cache_clear()
    assert rig.nodes(clouds_yaml=text)["host1"].region == "RegionOne"
    rig.pins.clear()
    with pytest.raises(ProviderError, match=r"several regions: Annex, RegionOne\. Add region_name"):
        rig.nodes(clouds_yaml=text)
