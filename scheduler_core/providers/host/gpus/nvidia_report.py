"""NVIDIA cards and MIG instances, from what `nvidia-smi -q -x` and `nvidia-smi -L` print."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring
from xml.sax.saxutils import escape, unescape

from scheduler_core.model.gpu_names import nominal_gib
from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.gpus.cards import (
    NVIDIA,
    UNLISTED,
    USE_UNKNOWN,
    GpuProcess,
    ProbedCard,
    unidentified,
)
from scheduler_core.providers.host.gpus.memory import DESKTOP_MIB, DRIVER_AND_FIRMWARE_MIB, DRIVER_MIB, MemoryUse

# Desktops and browsers open a compute context beside their graphics one, and are then listed as "C+G".
# So is a training job that renders, which does hold its card; only the name and the size tell them apart.
DESKTOP_PROGRAM = re.compile(
    r"xorg|xwayland|gnome-.*|mutter.*|kwin.*|plasmashell|cosmic-.*|sway|hyprland|xdg-desktop-portal.*"
    r"|nautilus|ptyxis|chrome|chromium.*|firefox.*|msedge|brave|code|slack",
    re.IGNORECASE,
)
INTERPRETER = re.compile(r"python[\d.]*|julia|matlab|pt_\w+|ray::.*", re.IGNORECASE)
WINDOW_MIB = 512  # the most that any other program on a desktop takes for its windows
MIG_LINE = re.compile(r"MIG\s+(?P<profile>\S*?(?P<gib>\d+)gb\S*)\s+Device\s+(?P<index>\d+):\s+\(UUID: (?P<uuid>\S+)\)")
# nvidia-smi prints a program's name as it finds it, whatever bytes those are, and some drivers garble the clocks.
PROGRAM_NAME = re.compile(r"(?<=<process_name>).*?(?=</process_name>)", re.DOTALL)
CLOCKS = re.compile(r"<supported_clocks>.*?</supported_clocks>", re.DOTALL)
GPU_SECTION = re.compile(r"<gpu[ >].*?</gpu>", re.DOTALL)
UUID = re.compile(r"GPU-[\w-]+|[0-9a-f]{8}-[0-9a-f-]+", re.IGNORECASE)  # a Jetson's has no prefix
ON_THE_CPUS_CHIP = re.compile(r"\b(?:nvgpu|tegra|jetson|xavier|orin|thor|GB\d\d[A-Z]?|N1X?)\b", re.IGNORECASE)
MAX_PROGRAM_LENGTH = 100
VIRTUAL_RESERVE = 0.1  # of a vGPU's memory, which older drivers count as used
# Each generation of drivers has put it elsewhere, and a card fills in only some of them.
POWER_FIELDS = (
    "gpu_power_readings/average_power_draw",
    "gpu_power_readings/instant_power_draw",
    "gpu_power_readings/power_draw",
    "power_readings/power_draw",
)

NEEDS_RESET = "It needs a reset"
FAILED_MEMORY = "Its memory has failed"
# Fields that read "Yes" on a card that must take no new work.
FAULT_FLAGS = {
    "remapped_row_failure": FAILED_MEMORY,
    "unrepairable_memory": FAILED_MEMORY,
    "sram_threshold_exceeded": FAILED_MEMORY,
    "reset_required": NEEDS_RESET,
    "drain_and_reset_recommended": NEEDS_RESET,
    **dict.fromkeys(
        ("remapped_row_pending", "pending_retirement", "pending_blacklist", "channel_repair_pending"),
        f"{NEEDS_RESET} to put faulty memory out of use",
    ),
    "tpc_repair_pending": f"{NEEDS_RESET} to put a faulty part out of use",
}
NO_ACTION = re.compile(r"none|n/a|.*(?:not supported|deprecated|permission|not found).*|", re.IGNORECASE)
# The driver prints an error where a value would be. A fan or a power sensor can have one on a card that works.
ERROR = re.compile(r"error|err!|is lost|requires reset|off the bus", re.IGNORECASE)
VITAL_FIELDS = (
    "product_name",
    "uuid",
    "compute_mode",
    "performance_state",
    "fb_memory_usage/total",
    "fb_memory_usage/used",
    "utilization/gpu_util",
    "temperature/gpu_temp",
    "processes",
)


def gpus_in(report: str) -> list[Element] | None:
    """None unless there is a whole report. Each card is parsed alone, so a garbled one spoils no other."""
    text = CLOCKS.sub("", PROGRAM_NAME.sub(_as_text, report))
    if "</nvidia_smi_log>" not in text:
        return None
    return [_parsed(section) for section in GPU_SECTION.findall(text)]


def unreadable(uuid: str, bus: str = "", name: str = "") -> Element:
    """Stands for a card whose report is garbled or missing."""
    gpu = Element("gpu", id=bus, unreadable="yes")
    SubElement(gpu, "uuid").text = uuid
    SubElement(gpu, "product_name").text = name
    return gpu


def in_mig_mode(gpu: Element) -> bool:
    return _text(gpu, "mig_mode/current_mig") == "Enabled"


def cards_of(gpu: Element, listing: str) -> list[ProbedCard]:
    uuid, name, fault = _text(gpu, "uuid"), _text(gpu, "product_name"), _fault(gpu)
    if not UUID.fullmatch(uuid):
        reason = fault or f"nvidia-smi cannot identify it: its UUID reads “{uuid[:60]}”"
        return [unidentified(NVIDIA, gpu.get("id", ""), reason, "" if ERROR.search(name) else name)]
    mib = _figure(gpu, "fb_memory_usage/total", "MiB")
    whole = Gpu("" if ERROR.search(name) else name, NVIDIA, nominal_gib(mib) if mib else None, uuid)
    cards = _instances(gpu, whole, listing) if in_mig_mode(gpu) else [_whole_card(gpu, whole)]
    if (minor := _text(gpu, "minor_number")).isdecimal():
        cards = [replace(card, minor=minor) for card in cards]
    return [card.out_of_use("offline", fault) for card in cards] if fault else cards


def _parsed(section: str) -> Element:
    try:
        return fromstring(section)
    except ParseError:
        uuid, bus = re.search(r"<uuid>(.*?)</uuid>", section), re.match(r'<gpu id="(.*?)"', section)
        return unreadable(uuid[1] if uuid else "", bus[1] if bus else "")


def _as_text(name: re.Match[str]) -> str:
    return escape("".join(character if character.isprintable() else " " for character in unescape(name[0])))


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip().strip("[]")


def _figure(element: Element, path: str, unit: str) -> float | None:
    found = re.fullmatch(rf"([0-9]{{1,12}}(?:\.[0-9]+)?) ?{unit}", _text(element, path))
    return float(found[1]) if found else None


def _temperature_c(gpu: Element) -> float | None:
    return _figure(gpu, "temperature/gpu_temp", "C")


def _power_w(gpu: Element) -> float | None:
    return next((watts for path in POWER_FIELDS if (watts := _figure(gpu, path, "W")) is not None), None)


def _fault(gpu: Element) -> str:
    if gpu.get("unreadable"):
        return "nvidia-smi gives no readable report of it"
    if flagged := next((why for field, why in FAULT_FLAGS.items() if _text(gpu, f".//{field}") == "Yes"), ""):
        return flagged
    if not NO_ACTION.fullmatch(action := _text(gpu, ".//gpu_recovery_action")):
        return NEEDS_RESET if "reset" in action.lower() else f"The driver asks for recovery: {action[:60]}"
    if any("requires reset" in (field.text or "") for field in gpu.iter() if field.tag != "process_name"):
        return NEEDS_RESET
    if error := next(filter(ERROR.search, (_text(gpu, path) for path in VITAL_FIELDS)), ""):
        return f"It has failed: the driver reports “{error[:60]}”"
    return "Its compute mode is Prohibited" if _text(gpu, "compute_mode").lower() == "prohibited" else ""


def _whole_card(gpu: Element, whole: Gpu) -> ProbedCard:
    entries, busy = gpu.findall("processes/process_info"), _figure(gpu, "utilization/gpu_util", "%")
    memory = _memory(gpu, gpu, entries)
    is_unified = not whole.memory_gib and bool(ON_THE_CPUS_CHIP.search(whole.model))
    processes = (*_computing(entries), *_unlisted(memory, entries, busy))
    card = ProbedCard(
        whole, whole.device_id, processes, busy, is_unified, memory.used_mib, _temperature_c(gpu), _power_w(gpu)
    )
    if _text(gpu, "gpu_virtualization_mode/virtualization_mode").lower() == "host vgpu":
        return card.out_of_use("blocked", "It is divided among virtual machines")
    # Where the list of processes cannot be had, words stand in its place.
    is_list_hidden = _text(gpu, "processes") not in ("", "None") or "Permission" in _text(gpu, "fb_memory_usage/used")
    if is_list_hidden and memory.used_mib is None and not processes:
        return card.out_of_use("blocked", USE_UNKNOWN)
    return card


def _instances(gpu: Element, whole: Gpu, listing: str) -> list[ProbedCard]:
    section = next((part for part in re.split(r"(?m)^GPU ", listing) if whole.device_id in part), "")
    listed = {line["index"]: line for line in MIG_LINE.finditer(section)}
    devices = {_text(device, "index"): device for device in gpu.findall("mig_devices/mig_device")}
    if listed.keys() != devices.keys():
        reason = "nvidia-smi gives two different lists of its MIG instances"
        return [unidentified(NVIDIA, gpu.get("id", ""), reason, whole.model)]
    if not listed:
        return [ProbedCard(whole, whole.device_id).out_of_use("blocked", "MIG is on, and it has no instance")]
    entries, slots = gpu.findall("processes/process_info"), set(map(_slot, devices.values()))
    cards = []
    for index, line in listed.items():
        slot = _slot(devices[index])
        # A process whose instance is hidden from us could be on any of them.
        own = [entry for entry in entries if _slot(entry) == slot or _slot(entry) not in slots]
        # The compute instances of one GPU instance have their memory in common.
        beside = [entry for entry in entries if _slot(entry)[0] == slot[0] or _slot(entry) not in slots]
        memory = replace(_memory(gpu, devices[index], beside), idle_mib=DRIVER_MIB)
        found = Gpu(f"{whole.model} MIG {line['profile']}", NVIDIA, int(line["gib"]), line["uuid"])
        processes = (*_computing(own), *_unlisted(memory, beside, None))
        # The driver tells no instance's utilisation or share of the power.
        card = ProbedCard(found, line["uuid"], processes, used_mib=memory.used_mib, temperature_c=_temperature_c(gpu))
        instance = f"gpu{_text(gpu, 'minor_number')}/gi{slot[0]}"
        cards.append(replace(card, capabilities=(f"{instance}/access", f"{instance}/ci{slot[1]}/access")))
    return cards


def _slot(element: Element) -> tuple[str, str]:
    return _text(element, "gpu_instance_id"), _text(element, "compute_instance_id")


def _memory(gpu: Element, part: Element, entries: Sequence[Element]) -> MemoryUse:
    total, used, reserved = (_figure(part, f"fb_memory_usage/{it}", "MiB") for it in ("total", "used", "reserved"))
    sizes = [_figure(entry, "used_memory", "MiB") for entry in entries]
    idle_mib: float = DRIVER_AND_FIRMWARE_MIB if reserved is None or entries else DRIVER_MIB
    if reserved is None and _text(gpu, "gpu_virtualization_mode/virtualization_mode").lower() == "vgpu":
        idle_mib = max(idle_mib, VIRTUAL_RESERVE * (total or 0))
    may_hide_desktop = None in sizes or (_text(gpu, "display_active") == "Enabled" and not entries)
    return MemoryUse(total, used, sum(filter(None, sizes)), idle_mib, may_hide_desktop)


def _unlisted(memory: MemoryUse, entries: Sequence[Element], busy: float | None) -> list[GpuProcess]:
    """A listed job whose memory is not given may hold all of it."""
    unmeasured = [entry for entry in entries if _figure(entry, "used_memory", "MiB") is None]
    return [UNLISTED] if not _computing(unmeasured) and memory.shows_unlisted_work(busy) else []


def _computing(entries: Sequence[Element]) -> list[GpuProcess]:
    has_desktop = any(DESKTOP_PROGRAM.fullmatch(_program(entry)) for entry in entries)
    return [
        GpuProcess(
            int(pid) if (pid := _text(entry, "pid")).isdecimal() else 0,
            _program(entry),
            _figure(entry, "used_memory", "MiB"),
        )
        for entry in entries
        if not _only_draws(entry, has_desktop=has_desktop)
    ]


def _program(entry: Element) -> str:
    # Some programs put their arguments in their name, and those are not for everyone to read.
    name = entry.findtext("process_name", "").strip().partition(" ")[0]
    return PurePosixPath(name).name[:MAX_PROGRAM_LENGTH]


def _only_draws(entry: Element, *, has_desktop: bool) -> bool:
    """Whether it is part of a desktop. A game or a simulator that fills the card is not, though it computes nothing."""
    program, kind, mib = _program(entry), _text(entry, "type"), _figure(entry, "used_memory", "MiB")
    if kind not in ("G", "C+G"):
        return False
    if DESKTOP_PROGRAM.fullmatch(program):
        return True
    if kind == "G":
        return (mib or 0) <= DESKTOP_MIB
    return has_desktop and mib is not None and mib <= WINDOW_MIB and not INTERPRETER.fullmatch(program)
