from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing
from tests.scheduler_core.providers.host.on_any_host import configure


def test_a_check_names_the_runtime_the_blocked_cards_and_a_missing_mount(containers, program):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    configure(containers, mounts=["/no/such:/sets:ro"])
    findings = containers.reader.check()
    mount, cards = (found for found in findings if found.tone == "bad")
    assert ("nvidia-ctk cdi generate" in cards.fix, "lacks the folder /no/such" in mount.fix) == (True, True)
    configure(containers, mounts=[])
    assert containers.reader.check()[0].text.endswith("machines run as Podman containers.")
    assert findings[-1].text == "Machines accept ssh only from this computer."


def test_without_an_engine_a_check_says_why_and_what_to_install(plain, program):
    for engine in ("docker", "podman"):
        program(engine, "echo 'out of order' >&2; exit 1")
    fallback, forced = (plain.provider_with(runtime).check()[0] for runtime in ("auto", "docker"))
    assert (fallback.tone, forced.tone) == ("warn", "bad")
    assert all("out of order" in found.text and "Install Podman" in found.fix for found in (fallback, forced))


def test_a_machine_runs_on_when_its_computer_stops_taking_launches(containers, podman, program):
    machine, in_session = containers.launch(), "s/cgroupfs/systemd/"
    program("podman", f'[ "$1" = info ] || exec {podman.bin}/podman "$@"\n{podman.bin}/podman "$@" | sed {in_session}')
    program("loginctl", "echo Linger=no")
    assert "enable-linger" in containers.reader.read().nodes[0].obstacle
    assert (containers.provider.create(machine.attempt).presence, machine.run("echo in")) == ("running", "in\n")
