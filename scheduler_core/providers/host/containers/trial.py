"""Finds out what an engine can do by starting the agent in an empty image, which is made here and not pulled.

A trial also gives the engine the agent, if it lacks it.
"""

import contextlib
import io
import json
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scheduler_core.model.node import Gpu
from scheduler_core.model.source import Traits
from scheduler_core.providers.host.commands import CommandTimeout, output_of
from scheduler_core.providers.host.containers.engine import Blueprint, Engine
from scheduler_core.providers.host.containers.images import GPU_IMAGE
from scheduler_core.providers.host.containers.kit_volume import has_kit, install_kit, kit_volumes
from scheduler_core.providers.host.gpus.nvidia import read_nvidia
from scheduler_core.providers.protocol import ProviderError, Refused

MEMORY_BYTES = 512 * 2**20
CPUS = 0.9
CPU_MICROSECONDS = 90_000  # of every 100,000
THREADS = 5000
OTHER_ID = 42  # the group of /etc/shadow in Debian's and Ubuntu's images
LIMITS_FIX = "Use cgroup v2, with the cpu and memory controllers delegated to Nodeyard's user."
CAVEATS = (
    "A container shares its host's kernel and can reach the networks that the host is on.",
    "Disk is measured, not capped. A machine over its disk is flagged, and stopped if it is filling its host.",
)
_NEEDS_PREFIXES = ("NVIDIA_REQUIRE_", "NVIDIA_DISABLE_REQUIRE")
# The default GPU image asks for CUDA 12.8, or for one of these drivers on a card that is no GeForce or Titan.
_OLDER_DRIVERS = (470, 535, 550, 560, 565)
_BRANDS = "unknown grid tesla nvidia quadro quadrortx nvidiartx vapps vpc vcs vws cloudgaming"
_DEFAULT_NEEDS = "cuda>=12.8 " + " ".join(
    f"brand={brand},driver>={driver},driver<{driver + 1}" for driver in _OLDER_DRIVERS for brand in _BRANDS.split()
)


class OldDriver(ProviderError):
    """NVIDIA's runtime will not start an image on this driver."""


@dataclass(frozen=True, slots=True)
class EnforcedLimits:
    """Which limits really hold."""

    cpus: bool
    memory: bool
    threads: bool = False  # in place of Podman's own 2,048. Docker has none


NO_LIMITS = EnforcedLimits(cpus=False, memory=False)


def try_engine(engine: Engine) -> EnforcedLimits:
    """Raises ProviderError with the reason when no container starts."""
    if engine.program == "docker" and "podman" in engine("--version").output.lower():
        raise ProviderError("The docker command here is Podman under another name.")
    with _empty_image(engine) as plain:
        # Some engines refuse a limit that they cannot enforce, and others ignore it.
        for plan in (replace(plain, cpus=CPUS, memory_bytes=MEMORY_BYTES), replace(plain, memory_bytes=MEMORY_BYTES)):
            with contextlib.suppress(Refused):
                seen = _look_inside(engine, plan)
                return EnforcedLimits(
                    cpus=seen["cpu_microseconds"] == str(CPU_MICROSECONDS),
                    memory=seen["memory_bytes"] == str(MEMORY_BYTES),
                    threads=engine.program == "podman" and seen["threads"].isdecimal() and _takes_threads(engine, plan),
                )
        _look_inside(engine, plain)
        return NO_LIMITS


def _takes_threads(engine: Engine, plan: Blueprint) -> bool:
    with contextlib.suppress(Refused):
        return bool(_look_inside(engine, replace(plan, threads=THREADS))["threads"] == str(THREADS))
    return False


def unpacks_others_files(engine: Engine) -> bool:
    """With one id it may all the same, by its setting ignore_chown_errors."""
    result = engine("import", "-", _image(engine), stdin=_layer(OTHER_ID))
    engine("rmi", _image(engine))
    return "insufficient UIDs or GIDs" not in result.errors


def driver_needs(engine: Engine, image: str) -> dict[str, str]:
    """The variables by which an image says which NVIDIA drivers it starts on. Unknown until it is pulled."""
    if image == GPU_IMAGE:
        return {"NVIDIA_REQUIRE_CUDA": _DEFAULT_NEEDS}
    environment = found.environment if (found := engine.image(image)) else {}
    return {name: value for name, value in environment.items() if name.startswith(_NEEDS_PREFIXES)}


def try_cards(engine: Engine, cards: Sequence[Gpu], needs: Mapping[str, str]) -> None:
    """Raises ProviderError with the reason when a container cannot have these cards, all of one vendor.

    NVIDIA's runtime is the judge of the `needs`, since some of its modes ignore them.
    """
    files = engine.device_files(cards, lambda: read_nvidia(engine.run, [card.device_id for card in cards]).cards)
    with _empty_image(engine) as plain:
        if not _look_inside(engine, replace(plain, cards=cards, device_files=files, environment=needs))["has_gpu"]:
            raise ProviderError("A container starts, but cannot open the cards' devices.")


def loose_limits(program: str, limits: EnforcedLimits) -> str:
    """A sentence on the limits that do not hold, if there are any."""
    loose = " or ".join(name for name, holds in (("CPU", limits.cpus), ("memory", limits.memory)) if not holds)
    return loose and f"{program.title()} cannot enforce {loose} limits, so a machine can use more than it holds."


def container_traits(program: str, limits: EnforcedLimits) -> Traits:
    caveats = (*CAVEATS, f"{loose} {LIMITS_FIX}") if (loose := loose_limits(program, limits)) else CAVEATS
    return Traits(launches=True, runtime=f"{program.title()} container", caveats=caveats, resizes=True)


def _name(engine: Engine) -> str:
    """Always the same, so that a trial clears up after one that was killed. Callers take turns."""
    return f"nodeyard.trial.{engine.installation_id}".lower()


def _image(engine: Engine) -> str:
    return f"localhost/{_name(engine)}"


def _layer(owner: int) -> bytes:
    layer, entry = io.BytesIO(), tarfile.TarInfo("empty")
    entry.uid = entry.gid = owner
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.addfile(entry)
    return layer.getvalue()


@contextlib.contextmanager
def _empty_image(engine: Engine) -> Iterator[Blueprint]:
    image = _image(engine)
    engine.remove(_name(engine))
    engine("rmi", image)
    output_of(engine("import", "-", image, stdin=_layer(0)), engine.title)
    try:
        plan = Blueprint(image, ["probe"], volumes=kit_volumes(engine))
        if not has_kit(engine):
            install_kit(engine, _name(engine), plan)
        yield plan
    finally:
        with contextlib.suppress(CommandTimeout):
            engine("rmi", image)


def _look_inside(engine: Engine, plan: Blueprint) -> Any:
    name = _name(engine)
    try:
        engine.create(name, plan)
        result = engine("start", "--attach", name)
    finally:
        engine.remove(name)
    # The runtime's complaint need not be the last line.
    if result.code and (unmet := re.search(r"unsatisfied condition: [^\s,]+", result.errors)):
        raise OldDriver(f"NVIDIA's runtime reports an {unmet[0]}.")
    if result.code or not result.output.startswith("{"):
        raise Refused(f"{engine.title} cannot start a container: {result.cause}.")
    return json.loads(result.output)
