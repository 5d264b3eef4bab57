import pytest

from dashboard.machines.models import Log
from dashboard.machines.tasks import follow
from scheduler_core.model.output import READ_BYTES, Output


class Programs:
    """Plays the inside of an OutsideWorld's machines. Commands are known by their index and run."""

    def __init__(self):
        self.script, self.printed, self.exit_codes, self.begun, self.killed = Output("unstarted"), {}, {}, [], set()
        self.error = None

    def __call__(self, attempt, program, offset, *, may_start):
        if self.error:
            raise self.error
        if program == "script":
            return self.script
        index, this_try = int(attempt.env["NODEYARD_INDEX"]), (attempt.id, attempt.job_run, attempt.started_at)
        if may_start and this_try not in self.begun:
            self.begun.append(this_try)
        if this_try not in self.begun:
            return Output("unstarted")
        code, printed = self.exit_codes.get((index, attempt.job_run)), self.printed.get(index, b"")
        phase = "exited" if code is not None else "cut_off" if this_try in self.killed else "running"
        data = printed[offset : offset + READ_BYTES]
        return Output(phase, code, data, offset, max(len(printed) - offset - len(data), 0))


@pytest.fixture
def programs(world):
    world.follow = Programs()
    return world.follow


@pytest.fixture
def work(wait):
    """Background work with the reading of logs, until a machine that ends has been replaced."""

    def work(rounds=2):
        for _ in range(rounds):
            wait(seconds=1)
            for machine_id in Log.objects.exclude(following="").values_list("machine", flat=True):
                follow(machine_id)
        wait(seconds=1)
        wait(seconds=1)

    return work


@pytest.fixture
def told(member):
    return lambda: [(one.title, one.text) for one in member.notifications.order_by("pk")]
