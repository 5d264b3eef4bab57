"""The guest as an `ssh` host, with a Docker daemon and with rootless Podman, on cgroup v2 under systemd."""

import pytest

from scheduler_core.providers.host.containers.container import MIN_THREADS
from tests.computers.guest.images import IMAGE, machine_image
from tests.computers.guest.qemu import Guest
from tests.computers.team import SCRIPT, slowly

LIMITS = "cd /sys/fs/cgroup; cat cpu.max memory.max"
RAN = "ran in bash at /root with /root, à la 東京"
SET_UP = {"docker": "systemctl enable --now docker", "podman": "loginctl enable-linger lab"}


@pytest.fixture(scope="module", params=list(SET_UP))
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def host(engine, team, tmp_path_factory):
    """The source has its engine's name."""
    with Guest(tmp_path_factory.mktemp(engine)) as guest:
        guest.add_user("lab", "docker")
        guest.run(f"{SET_UP[engine]}; install -d -o lab /srv/data /srv/sets; echo cats > /srv/sets/list")
        guest.run("cat > /etc/containers/storage.conf", b'[storage]\ndriver = "overlay"\n')
        guest.run(f"{engine} load", machine_image(), user="lab")
        team.add_source(
            *(engine, "ssh"),
            hosts=[f"lab@127.0.0.1:{guest.port}"],
            private_key=guest.key.read_text(),
            runtime=engine,
            default_image=IMAGE,
            mounts=["/srv/data/{user}:/data", "/srv/sets:/sets:ro"],
            reserved_cpus=0,
        )
        yield guest


@pytest.fixture(scope="module")
def machine(host, engine, team):
    machine = team.reach(team.launch(engine, machine={"startup_script": SCRIPT}), "running")
    yield machine
    print(team.story(machine))
    team.act(machine, "delete", "deleted")
    assert host.run(f"{engine} ps --all --quiet; ls .local/state/nodeyard/*/*", user="lab") == ""


def test_a_job_ends_with_its_exit_code_and_log(team, host, engine):
    """First, since the other tests' machine holds the guest's one CPU."""
    work = {"command": 'echo "trained with $TOKEN"; exit 4', "env": {"TOKEN": "s3cret"}}
    job = team.launch(engine, machine=work, scheduling={"instance_termination_action": "DELETE"})
    assert team.reach(job, "deleted")["exit_code"] == 4, team.story(job)
    assert "trained with s3cret" in team.log(job)


def test_its_script_runs_in_its_home_with_its_own_interpreter(team, machine):
    slowly(lambda: team.get(f"/machines/{machine['id']}")["script_exit_code"] == 3, "the script ends")
    assert RAN in team.log(machine)


def test_its_limits_hold_and_outlast_a_reload_of_systemd(team, host, engine, machine):
    expected = ["90000 100000", str(2**29)]
    assert team.ssh(machine, LIMITS).splitlines() == expected
    host.run("systemctl daemon-reload; systemctl --user --machine lab@ daemon-reload")
    assert team.ssh(machine, LIMITS).splitlines() == expected
    threads = team.ssh(machine, "cat /sys/fs/cgroup/pids.max")
    assert threads == "max" or int(threads) >= (MIN_THREADS if engine == "podman" else 4096)


def test_it_outlives_a_process_that_is_killed_for_memory(team, machine):
    assert team.ssh(machine, "dd if=/dev/zero of=/dev/null bs=700M count=1; echo $?") == "137"
    assert team.ssh(machine, "echo alive") == "alive"


def test_its_mounts_are_the_hosts_folders(team, host, machine):
    said = team.ssh(machine, "echo kept > /data/result; cat /sets/list; touch /sets/new 2> /dev/null || echo refused")
    assert said.split() == ["cats", "refused"]
    assert host.run("cat /srv/data/admin/result") == "kept"


def test_its_terminal_has_a_shell(team, machine):
    with team.terminal(machine) as terminal:
        assert terminal.run("tty").startswith("/dev/pts/")


def test_it_keeps_its_files_through_a_stop_and_comes_back_after_a_reboot(team, host, machine):
    team.ssh(machine, "echo kept > /root/work")
    team.act(machine, "stop", "stopped")
    team.act(machine, "start", "running")
    host.reboot()
    slowly(lambda: team.get(f"/machines/{machine['id']}")["reason"] == "host_failed", "the reboot is noticed")
    team.reach(machine, "running")
    assert team.ssh(machine, "cat /root/work /root/runs").splitlines() == ["kept", RAN]


def test_a_host_whose_machines_would_die_or_never_start_says_so_in_every_reading(team, host, engine):
    breaking, fix = {
        "docker": ("systemctl stop docker.socket docker", "has no container runtime that works"),
        "podman": ("loginctl disable-linger lab", "sudo loginctl enable-linger lab"),
    }[engine]
    host.run(breaking)
    assert fix in team.read_again(engine)["obstacle"]
    assert team.api.post("/machines", json={"filters": {"sources": [engine]}}).status_code == 409
    host.run(SET_UP[engine])
    slowly(lambda: not team.read_again(engine)["obstacle"], "it takes launches again")
