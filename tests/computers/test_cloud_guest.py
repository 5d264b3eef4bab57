"""The guest as a cloud's virtual machine: real cloud-init boots what each launcher would send.

No cloud takes part. The seed is NoCloud's, and the test does what Azure's platform and Google's guest agent would.
"""

import base64
import subprocess
import uuid
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from scheduler_core.model.observation import SshAddress
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.aws.plan import user_data_of
from scheduler_core.providers.azure.bodies import _guest
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.dialing.vm import VmLauncher, host_key_on
from scheduler_core.providers.gcp.instance_body import _metadata
from scheduler_core.providers.gcp.startup import script_state
from scheduler_core.providers.openstack.config import MAX_USER_DATA_BYTES
from scheduler_core.providers.protocol import AttemptSpec, ProviderError
from tests.computers.guest.qemu import Guest
from tests.computers.team import SCRIPT, slowly
from tests.programs import need
from tests.rigs.sshd import new_key

LOGIN = "ubuntu"
RAN = f"ran in bash at /home/{LOGIN} with /home/{LOGIN}, à la 東京"


def aws(attempt):
    return user_data_of(attempt, LOGIN), [], ""


def azure(attempt):
    profile = _guest(attempt)
    keys = [key["keyData"] for key in profile["linuxConfiguration"]["ssh"]["publicKeys"]]
    return base64.b64decode(profile["customData"]).decode(), keys, ""


def openstack(attempt):
    return user_data(attempt.public_keys, attempt.boot_script, login=LOGIN, max_bytes=MAX_USER_DATA_BYTES), [], ""


def google(attempt):
    items = _metadata(attempt)
    keys = [line.removeprefix(f"{LOGIN}:") for line in items["ssh-keys"].splitlines()]
    return items["user-data"], keys, items["startup-script"]


class WayIn(VmLauncher):
    is_emulated = True


class Vm:
    def __init__(self, cloud, folder):
        self.key, (login_key, public) = new_key(folder / "key"), generate_key()
        keys = (self.key.with_suffix(".pub").read_text().strip(), public)
        self.attempt = AttemptSpec(
            str(uuid.uuid4()), "train", "", public_keys=keys, login_key=login_key, startup_script=SCRIPT
        )
        data, platform_keys, self.agents_script = cloud(self.attempt)
        seed = {
            "user-data": data,
            "meta-data": f"instance-id: {self.attempt.id}\npublic-keys: {platform_keys}\n",
            "vendor-data": f"#cloud-config\nsystem_info: {{default_user: {{name: {LOGIN}}}}}\n",
        }
        for name, text in seed.items():
            (folder / name).write_text(text)
        subprocess.run(
            [need("genisoimage"), "-quiet", "-r", "-V", "cidata", "-o", "seed", *seed], cwd=folder, check=True
        )
        self.guest = Guest(folder, disks=[folder / "seed"], has_seed=True)

    def finish_booting(self):
        """What the cloud would show of its console."""
        self.guest.run("cloud-init status --wait || true")  # it reports the script's exit code as an error
        return self.guest.console + self.guest.run("sh", self.agents_script.encode())

    def run(self, command, **login):
        return self.guest.run(command, **{"user": LOGIN, "key": self.key} | login)


@pytest.fixture(scope="module", params=[aws, azure, openstack, google])
def vm(request, offline, tmp_path_factory):
    vm = Vm(request.param, tmp_path_factory.mktemp("vm"))
    with vm.guest:
        vm.console = vm.finish_booting()
        address = SshAddress("127.0.0.1", vm.guest.port, LOGIN, host_key_on(vm.console))
        vm.attempt = replace(vm.attempt, ssh=address, started_at=datetime.now(UTC))
        yield vm


def answered(call):
    """A call that the guest was too slow for is made again, as the server would."""

    def ask():
        try:
            return [call()]
        except ProviderError as error:
            print(error)

    return slowly(ask, "the guest answers")[0]


def test_its_console_shows_its_host_key_and_only_its_login_takes_the_owners_key(vm):
    assert vm.attempt.ssh.host_key in vm.run("cat /etc/ssh/ssh_host_ed25519_key.pub")
    with pytest.raises(AssertionError):
        vm.run("true", user="root")


def test_its_script_runs_in_the_logins_home_with_its_own_interpreter(vm):
    assert RAN in vm.console
    assert vm.run("cat runs; stat -c %U runs").splitlines() == [RAN, LOGIN]
    assert script_state(vm.console) == ("3" if vm.agents_script else "")


def test_a_job_runs_after_its_script_with_its_variables(vm):
    work = {"command": 'tail -n 1 runs; echo "$TOKEN"; rm runs; exit 4', "env": {"TOKEN": "s3cret"}}
    job = replace(vm.attempt, id=str(uuid.uuid4()), **work)

    def end_of(program):
        def has_exited():
            output = answered(lambda: WayIn().follow(job, program, 0, may_start=True))
            return output.phase == "exited" and (output.exit_code, output.data.decode().splitlines())

        return slowly(has_exited, f"the {program} ends")

    assert end_of("script") == (3, [RAN])
    assert end_of("command") == (4, [RAN, "s3cret"])
    assert vm.run("echo $TOKEN") == "s3cret"


def test_it_is_measured_warned_and_given_a_guests_key(vm, tmp_path):
    meter = slowly(lambda: WayIn().measure([vm.attempt]), "it is measured")[vm.attempt.id]
    assert meter.cpu_seconds > 1
    assert 0 < meter.memory_used_gib < 4
    answered(lambda: WayIn().warn(vm.attempt, "It stops at 14:00."))
    assert vm.run('cat "$NODEYARD_NOTICE"') == "It stops at 14:00."
    key = new_key(tmp_path / "guest")
    keys = (key.with_suffix(".pub").read_text().strip(), *vm.attempt.public_keys)
    answered(lambda: WayIn().authorize(replace(vm.attempt, public_keys=keys)))
    assert vm.run("id -un", key=key) == LOGIN


def test_a_second_boot_keeps_its_host_key_and_runs_no_script(vm):
    vm.run(": > runs")
    vm.guest.reboot()
    vm.finish_booting()
    assert vm.run('cat runs; [ ! -e "$NODEYARD_NOTICE" ]') == ""
    assert vm.attempt.ssh.host_key in vm.run("cat /etc/ssh/ssh_host_ed25519_key.pub")
