"""Machines that exist only as our own records, on nodes that were imported or made up."""

from scheduler_core.model.observation import Observation, Presence
from scheduler_core.model.source import Traits
from scheduler_core.providers.protocol import AttemptSpec, Launcher, Listed, Sighting

SIMULATED_TRAITS = Traits(
    launches=True,
    runtime="Simulated",
    caveats=("It holds capacity on its node, but nothing runs and there is nothing to log in to.",),
    shares_gpus=True,
    moves=True,
    resizes=True,
)


class SimulatedLauncher(Launcher):
    """Keeps a machine's whole state in the handle that is stored for it."""

    def create(self, attempt: AttemptSpec) -> Observation:
        return _become("running")

    def observe(self, attempt: AttemptSpec) -> Observation:
        known: dict[str, Presence] = {"running": "running", "stopped": "stopped"}
        return Observation(known.get(attempt.handle.get("presence", ""), "absent"))

    def stop(self, attempt: AttemptSpec) -> Observation:
        return _become("stopped")

    def delete(self, attempt: AttemptSpec) -> Observation:
        return _become("absent")

    def list_machines(self) -> dict[str, Listed]:
        return {}

    def watch(self, node_name: str) -> dict[str, Sighting]:
        return {}


def _become(presence: Presence) -> Observation:
    return Observation(presence, handle={"presence": presence})
