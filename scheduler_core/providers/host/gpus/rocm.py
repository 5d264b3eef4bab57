"""AMD cards, from rocm-smi."""

import json
import re
from collections.abc import Mapping, Sequence

from scheduler_core.model.gpu_names import gpu_name, nominal_gib
from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.commands import NOT_INSTALLED, CommandTimeout, RunCommand
from scheduler_core.providers.host.gpus.cards import (
    AMD,
    UNLISTED,
    USE_UNKNOWN,
    GpuProcess,
    ProbedCard,
    Survey,
    failure_of,
    unidentified,
)
from scheduler_core.providers.host.gpus.memory import DRIVER_AND_FIRMWARE_MIB, MemoryUse

ANSWER_SECONDS = 6  # for each of its two commands
FACTS = ("--showproductname", "--showuniqueid", "--showbus", "--showmeminfo", "vram")
SENSORS = ("--showuse", "--showtemp", "--showpower")
# Newer cards have only the second of each.
TEMPERATURE_KEYS = ("temperature (sensor edge) (c)", "temperature (sensor junction) (c)")
POWER_KEYS = ("average graphics package power (w)", "current socket graphics package power (w)")
PROCESS_ENTRY = re.compile(r"PID (\d+) is using \d+ DRM device\(s\):([\d\s]*)")
BUS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f]")
MIB = 2**20


def read_rocm(run: RunCommand) -> Survey:
    try:
        report = run(["rocm-smi", *SENSORS, *FACTS, "--json"], seconds=ANSWER_SECONDS)
        if report.code == NOT_INSTALLED:
            return Survey()
        # Without its driver it exits with 0, and with one card in trouble it may not, so only the report tells.
        if not (sections := _sections(report.output)):
            return Survey(faults={AMD: failure_of(report, "rocm-smi")})
        # Only the text form says which cards a process uses. It lists compute processes alone.
        users = run(["rocm-smi", "--showpidgpus"], seconds=ANSWER_SECONDS)
    except CommandTimeout:
        return Survey(faults={AMD: "rocm-smi did not answer in time"})
    entries = PROCESS_ENTRY.findall(users.output)
    cards: dict[str, ProbedCard] = {}
    for index, facts in sections.items():
        processes = tuple(GpuProcess(int(pid)) for pid, indexes in entries if index in indexes.split())
        card = _card(index, facts, processes, is_listed=not users.code)
        if card.gpu.device_id in cards:
            card = unidentified(AMD, f"card{index}", "It has the bus address of another card", card.gpu.model)
        cards[card.gpu.device_id] = card
    return Survey(tuple(cards[device_id] for device_id in sorted(cards)))


def _sections(text: str) -> dict[str, dict[str, str]]:
    """By each card's index, its facts. Releases differ in letter case, and warnings may surround the report."""
    try:
        report = json.loads(text[text.index("{") : text.rindex("}") + 1])
    except ValueError:
        return {}
    return {
        name.removeprefix("card"): {key.lower(): str(value) for key, value in section.items() if value != "N/A"}
        for name, section in report.items()
        if name.startswith("card") and isinstance(section, dict)
    }


def _figure(facts: Mapping[str, str], key: str, unit: int = 1) -> float | None:
    written = facts.get(key, "")
    return float(written) / unit if re.fullmatch(r"[0-9]{1,18}(?:\.[0-9]+)?", written) else None


def _first(facts: Mapping[str, str], keys: Sequence[str]) -> float | None:
    return next((figure for key in keys if (figure := _figure(facts, key)) is not None), None)


def _card(index: str, facts: Mapping[str, str], processes: tuple[GpuProcess, ...], *, is_listed: bool) -> ProbedCard:
    model, bus = facts.get("card series") or facts.get("card model", ""), facts.get("pci bus", "").lower()
    if not BUS.fullmatch(bus):
        return unidentified(AMD, f"card{index}", "rocm-smi gives no bus address for it", model)
    total_mib, busy = _figure(facts, "vram total memory (b)", MIB), _figure(facts, "gpu use (%)")
    # A desktop is never listed, so its memory has to be allowed for on every card that can drive a screen.
    has_outputs = not re.match(r"MI\d", gpu_name(model).family)
    used_mib = _figure(facts, "vram total used memory (b)", MIB)
    memory = MemoryUse(total_mib, used_mib, idle_mib=DRIVER_AND_FIRMWARE_MIB, may_hide_desktop=has_outputs)
    if not processes and memory.shows_unlisted_work(busy):
        processes = (UNLISTED,)
    unique_id = re.fullmatch(r"(?:0x)?0*([1-9a-f][0-9a-f]*)", facts.get("unique id", "").lower())
    selector = f"GPU-{unique_id[1]:0>16}" if unique_id else index
    gpu = Gpu(model, AMD, nominal_gib(total_mib) if total_mib else None, bus)
    temperature_c, power_w = _first(facts, TEMPERATURE_KEYS), _first(facts, POWER_KEYS)
    card = ProbedCard(gpu, selector, processes, busy, used_mib=used_mib, temperature_c=temperature_c, power_w=power_w)
    if not total_mib and busy is None:
        return card.out_of_use("offline", "rocm-smi can read neither its memory nor its use")
    return card if is_listed or processes or used_mib is not None else card.out_of_use("blocked", USE_UNKNOWN)
