"""A launch's variables, which are stored encrypted and apart from its request."""

import json
from collections.abc import Mapping
from typing import Any

from dashboard.accounts.models import User
from dashboard.base.encryption import decrypt, encrypt
from dashboard.base.refusals import Forbidden
from dashboard.machines.models import Launch, Machine
from scheduler_core.model.requests.resolve import Resolved


def keep_env(launch: Launch, resolved: Resolved, sweep_place: Mapping[str, str] | None) -> None:
    if resolved.env or sweep_place:
        kept = {"all": resolved.env, "given": resolved.given_env, "sweep_place": sweep_place}
        launch.encrypted_env = encrypt(json.dumps(kept))


def _kept(launch: Launch, which: str) -> dict[str, str]:
    return dict(json.loads(decrypt(launch.encrypted_env)).get(which) or {}) if launch.encrypted_env else {}


def sweep_place_of(machine: Machine) -> dict[str, str]:
    """A job that is launched again on its own keeps it, or it would do the work of the sweep's first job."""
    if (launch := machine.launch).is_sweep:
        return {"NODEYARD_INDEX": str(machine.number - 1), "NODEYARD_COUNT": str(launch.job_count)}
    return _kept(launch, "sweep_place")


def env_inside(machine: Machine) -> dict[str, str]:
    alone = {"NODEYARD_INDEX": "0", "NODEYARD_COUNT": "1"} if machine.launch.job_count else {}
    return _kept(machine.launch, "all") | alone | sweep_place_of(machine)


def env_shown_to(user: User, machine: Machine) -> dict[str, str | None]:
    """A template's values are its admins'."""
    if machine.launch.owner_id != user.pk:
        raise Forbidden("Only its owner may see a machine's variables.")
    return dict.fromkeys(_kept(machine.launch, "all")) | _kept(machine.launch, "given")


def given_again(user: User, launch: Launch) -> dict[str, Any]:
    """The request as it was written. Whoever repeats another's launch does so without their secrets."""
    env = _kept(launch, "given") if launch.owner_id == user.pk else {}
    return launch.given | {"machine": launch.given.get("machine", {}) | {"env": env}} if env else dict(launch.given)
