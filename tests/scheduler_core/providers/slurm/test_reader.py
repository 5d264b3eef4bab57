import pytest
from pydantic import ValidationError

from scheduler_core.formats.slurm.cluster import open_partitions, read_cluster
from scheduler_core.providers.protocol import ProviderError, Site
from scheduler_core.providers.slurm import reader
from scheduler_core.providers.slurm.config import SlurmConfig
from tests.rigs.slurm import LISTINGS, login_node, settings_for
from tests.rigs.sshd import lab

__all__ = ["lab"]


@pytest.fixture
def host(lab):
    return login_node(lab)


@pytest.fixture
def slurm(lab, host, tmp_path):
    site = Site("tests", tmp_path)
    return lambda **more: reader.SlurmReader(SlurmConfig(**settings_for(lab, host, **more)), site)


def test_a_long_queue_stays_on_the_login_node(slurm, host, monkeypatch):
    waiting = next(job for job in LISTINGS["jobs"].split("\n\n") if "=PENDING" in job)
    (host.folder / "jobs").write_text(f"{waiting}\n\n" * 2000 + LISTINGS["jobs"])
    monkeypatch.setattr(reader, "LISTING_LIMIT_MIB", 1)
    assert slurm().read() == read_cluster(LISTINGS["nodes"], LISTINGS["jobs"], open_partitions(LISTINGS["partitions"]))
    assert [finding.tone for finding in slurm().check()] == ["good", "good"]


def test_each_failure_is_told_with_its_fix(slurm, host):
    for said, told in {
        "slurm_load_partitions error: Unable to contact slurm controller (connect failure)": "cannot reach Slurm's",
        "slurm_load_partitions error: Socket timed out on send/recv operation": "no answer from Slurm's controller",
        "slurm_load_partitions error: Protocol authentication error": "whether munge runs",
        "slurm_load_node error: Access/permission denied": "must be a Slurm operator",
        "scontrol: fatal: Could not establish a configuration source": "echo $SLURM_CONF",
        "something new": "scontrol says: something new.",
    }.items():
        host.install("scontrol", f"echo '{said}' >&2; exit 1")
        [finding] = slurm().check()
        assert (finding.tone, told in f"{finding.text} {finding.fix}") == ("bad", True)
    assert "does not find /opt/$(true) scontrol." in slurm(scontrol="/opt/$(true) scontrol").check()[0].text


def test_a_listing_that_fails_halfway_is_no_reading(slurm, host):
    host.install("scontrol", f'for last; do :; done; cat "{host.folder}/$last"; [ $last != nodes ]')
    with pytest.raises(ProviderError, match="gets no listing"):
        slurm().read()


def test_jobs_that_take_too_long_leave_the_nodes_readable(slurm, host, monkeypatch):
    monkeypatch.setattr(reader, "JOBS_PART", 0.002)
    host.install("scontrol", f'for last; do :; done; [ $last != jobs ] || exec sleep 9; cat "{host.folder}/$last"')
    inventory = slurm().read()
    assert {work.owner for node in inventory.nodes for work in node.workloads} == {"Slurm"}
    assert "show jobs” took too long" in inventory.warnings[0]


def test_hidden_jobs_are_pointed_out(slurm, host):
    (host.folder / "jobs").write_text("No jobs in the system\n")
    finding = slurm().check()[-1]
    assert (finding.tone, "on 4 nodes" in finding.text, "PrivateData=jobs" in finding.fix) == ("warn", True, True)


def test_scontrol_gets_the_configuration_that_the_settings_name(slurm, host):
    host.install("scontrol", 'echo "$SLURM_CONF"; exit 1')
    assert "says: /opt/a b;c." in slurm(slurm_conf="/opt/a b;c").check()[0].text


@pytest.mark.parametrize(
    ("more", "told"),
    [({"host": "a b"}, "is not a host"), ({"login": ""}, "no login"), ({"scontrol": "x"}, "whole path")],
)
def test_settings_that_cannot_work_are_refused(more, told):
    with pytest.raises(ValidationError, match=told):
        SlurmConfig(**{"host": "127.0.0.1", "login": "lab", "private_key": "x"} | more)
