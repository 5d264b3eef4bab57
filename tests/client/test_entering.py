"""Real OpenSSH, through the real server, into a real machine."""

import shlex
from urllib.request import urlopen

from dashboard.accounts.models import ApiToken
from dashboard.accounts.tokens import make_token
from dashboard.gateway.guests import add_guest
from tests.programs import need
from tests.rigs.gateway.real_machines import expect_another_host_key
from tests.rigs.ports import free_port


def test_ssh_and_forward_need_only_a_token_for_the_owner_and_a_guest(
    real_machine, laptop, laptop_of, admin, colleague, web_app
):
    need("ssh")
    machine, theirs = real_machine(), laptop_of(colleague)
    done = laptop.nyard("ssh", "box", "--", "cat; exit 7", input="typed")
    assert (done.returncode, done.stdout) == (7, "typed"), done.stderr
    assert admin.ssh_keys.get().name.startswith("nyard on ")
    assert [path.name for path in laptop.home.iterdir()] == [".config"]

    for name in ("box", str(machine.id)):
        assert theirs.nyard("ssh", name, "--", "true").returncode == 255
    assert not colleague.ssh_keys.exists()
    add_guest(admin, machine.id, "colleague")
    assert theirs.output_of("ssh", "BOX", "--", "echo", "in") == "in\n"
    assert "box" in theirs.output_of("list")

    with laptop.start_nyard("forward", "box", str(web_app.port), "--local-port", str(port := free_port())) as forward:
        try:
            assert forward.stdout.readline() == f"http://127.0.0.1:{port}\n"
            urlopen(f"http://127.0.0.1:{port}/through").close()
        finally:
            forward.terminate()
    assert web_app.requests == ["/through"]
    taken = laptop.nyard("forward", "box", str(web_app.port))
    assert (taken.returncode, taken.stdout) == (255, "")

    with theirs.start_nyard("tunnel", "box") as tunnel:
        assert tunnel.stdout.readline().startswith("SSH-2.0")
        ApiToken.objects.filter(user=colleague).delete()
        assert tunnel.wait(60) == 1
        assert "The API token is not valid." in tunnel.stderr.read()


def test_after_ssh_config_plain_tools_reach_a_machine_launched_later(real_machine, new_laptop, site, admin):
    laptop, config = new_laptop, new_laptop.home / ".ssh" / "config"
    laptop.output_of("login", site, input=make_token(admin, "laptop"))
    config.parent.mkdir()
    config.write_text(own := "Host *\n  User someone-else\n  StrictHostKeyChecking no\n")
    assert str(config) in laptop.output_of("ssh-config")
    assert "unchanged" in laptop.output_of("ssh-config")
    assert config.read_text().partition("\n")[2] == own
    # ssh finds its home in /etc/passwd, so it has to be told.
    ssh = [need("ssh"), "-F", str(config)]
    assert "user someone-else" in laptop.run(*ssh, "-G", "elsewhere").stdout

    machine = real_machine(name="Later")
    (laptop.home / "up").write_bytes(content := bytes(range(256)) * 20_000)
    for command in (
        [need("scp"), "-F", str(config), "up", "Later.nyard:copy"],
        [need("rsync"), "-e", shlex.join(ssh), f"{machine.id}.nyard:copy", "down"],
    ):
        assert (done := laptop.run(*command)).returncode == 0, done.stderr
    assert (laptop.home / "down").read_bytes() == content

    unknown = laptop.run(*ssh, "other.nyard", "true")
    assert unknown.returncode == 255
    assert "You have no machine named other." in unknown.stderr
    assert "resolve" not in unknown.stderr

    expect_another_host_key(machine)
    assert "Host key verification failed" in laptop.run(*ssh, "later.nyard", "true").stderr


def test_logs_follow_a_real_machine_until_it_stops(real_machine, laptop):
    need("ssh")
    real_machine(startup_script=r"printf 'one \033]0;title\007\n'")
    with laptop.start_nyard("logs", "-f", "box") as logs:
        line = next(line for line in logs.stdout if line.startswith("one"))
        laptop.output_of("stop", "box")
        assert "one" not in logs.stdout.read().split()
        assert logs.wait(60) == 0
    assert line == "one \ufffd]0;title\ufffd\n"
    stopped = laptop.nyard("ssh", "box")
    assert (stopped.returncode, stopped.stderr) == (255, "nyard: box is stopped.\n")
