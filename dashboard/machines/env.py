"""A launch's variables, which are stored encrypted and apart from its request."""

import json
from typing import Any

from dashboard.accounts.models import User
from dashboard.base.encryption import decrypt, encrypt
from dashboard.base.refusals import Forbidden
from dashboard.machines.models import Launch, Machine
from scheduler_core.model.requests.resolve import Resolved


def keep_env(launch: Launch, resolved: Resolved) -> None:
    if resolved.env:
        launch.encrypted_env = encrypt(json.dumps({"all": resolved.env, "given": resolved.given_env}))


def _kept(launch: Launch, which: str) -> dict[str, str]:
    return dict(json.loads(decrypt(launch.encrypted_env))[which]) if launch.encrypted_env else {}


def env_inside(machine: Machine) -> dict[str, str]:
    launch = machine.launch
    ours = {"NODEYARD_INDEX": str(machine.number - 1), "NODEYARD_COUNT": str(launch.job_count)}
    return _kept(launch, "all") | (ours if launch.job_count else {})


def env_shown_to(user: User, machine: Machine) -> dict[str, str | None]:
    """A template's values are its admins'."""
    if machine.launch.owner_id != user.pk:
        raise Forbidden("Only its owner may see a machine's variables.")
    return dict.fromkeys(_kept(machine.launch, "all")) | _kept(machine.launch, "given")


def given_again(user: User, launch: Launch) -> dict[str, Any]:
    """The request as it was written. Whoever repeats another's launch does so without their secrets."""
    env = _kept(launch, "given") if launch.owner_id == user.pk else {}
    return launch.given | {"machine": launch.given.get("machine", {}) | {"env": env}} if env else dict(launch.given)
