"""Whose the processes on a computer's GPUs are: our machines', or other people's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from scheduler_core.model.card_order import NOT_LISTED
from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.computer import Computer
from scheduler_core.providers.host.gpus.cards import AMD, UNLISTED, GpuProcess, Holder, HolderOf, ProbedCard, Survey
from scheduler_core.providers.host.gpus.nvidia import read_nvidia
from scheduler_core.providers.host.gpus.rocm import read_rocm
from scheduler_core.providers.host.probe import read_processes
from scheduler_core.providers.protocol import ProviderError, Refused

UNKNOWN_USER = "an unknown user"


def holders_of(computer: Computer, cards: Sequence[ProbedCard]) -> HolderOf:
    in_use = {process for card in cards for process in card.processes}
    records = computer.records() if in_use else []
    machines = [(folder.id, record.device_ids, computer.runtime(folder, record).pids()) for folder, record in records]
    attempt_by_pid = {pid: attempt_id for attempt_id, _, pids in machines for pid in pids}
    listed = {process.pid for process in in_use - {UNLISTED}}
    seen = read_processes(computer.run, listed | attempt_by_pid.keys()) if listed else {}

    def holder_of(card: ProbedCard, process: GpuProcess) -> Holder:
        found = seen.get(process.pid)
        for pid in found.lineage if found else [process.pid]:
            if pid in attempt_by_pid:
                return Holder(attempt_id=attempt_by_pid[pid])
        # Where our machines' processes are hidden too, what is hidden on a running machine's card is taken for its own.
        for attempt_id, device_ids, pids in () if found else machines:
            is_hidden = card.processes == (UNLISTED,) if process == UNLISTED else pids.isdisjoint(seen)
            if pids and is_hidden and card.gpu.device_id in device_ids:
                return Holder(attempt_id=attempt_id)
        # If it has just ended, or is hidden from us, its card was in use all the same.
        return Holder(user=found.user if found else "", program=process.program or (found.name if found else ""))

    return holder_of


def _survey(computer: Computer, gpus: Sequence[Gpu]) -> Survey:
    nvidia = [gpu.device_id for gpu in gpus if gpu.vendor != AMD]
    survey = read_nvidia(computer.run, nvidia) if nvidia else Survey()
    if len(nvidia) < len(gpus):
        survey += read_rocm(computer.run)
    if survey.faults:
        raise ProviderError(" ".join(f"{fault}." for fault in survey.faults.values()))
    return survey


def read_cards(computer: Computer, gpus: Sequence[Gpu]) -> list[ProbedCard]:
    wanted = {gpu.device_id for gpu in gpus}
    return [card for card in _survey(computer, gpus).cards if card.gpu.device_id in wanted]


def cards_at_start(computer: Computer, gpus: Sequence[Gpu]) -> dict[str, ProbedCard]:
    """By id. Read once in a call, which has no time for a slow tool twice."""
    if (key := tuple(gpus)) not in computer.cards_read:
        computer.cards_read[key] = {card.gpu.device_id: card for card in read_cards(computer, gpus)}
    return computer.cards_read[key]


def check_still_free(computer: Computer, gpus: Sequence[Gpu]) -> None:
    """The last look before a start: since the reading a card may have failed, or someone may have begun to compute."""
    listed = cards_at_start(computer, gpus)
    for gpu in gpus:
        card = listed.get(gpu.device_id)
        if not card or card.gpu.condition != "ok":
            raise Refused(f"{_named(gpu)} cannot be used. {card.gpu.reason if card else NOT_LISTED}.")
    for (gpu, _), holder in strangers_on(computer, [listed[gpu.device_id] for gpu in gpus]).items():
        who = holder.user + (f" ({holder.program})" if holder.program else "")
        raise Refused(f"{_named(gpu)} is now in use by {who}.")


def _named(gpu: Gpu) -> str:
    return f"The GPU {gpu.model} ({gpu.device_id})"


def strangers_on(computer: Computer, cards: Sequence[ProbedCard]) -> dict[tuple[Gpu, int], Holder]:
    """By card and process id, what computes on these cards outside our machines, which share cards by placement."""
    holder_of = holders_of(computer, cards)
    found = {(card.gpu, process.pid): holder_of(card, process) for card in cards for process in card.processes}
    return {place: replace(by, user=by.user or UNKNOWN_USER) for place, by in found.items() if not by.attempt_id}


def card_alert(computer: Computer, cards: Sequence[ProbedCard], own_pids: Callable[[], set[int]]) -> str:
    """It names no process or program, so that it stays the same while a job's processes come and go."""
    # Unlisted memory accuses nobody: CUDA's managed memory is not listed under the process that has it.
    if not (first := {(gpu, pid) for gpu, pid in strangers_on(computer, cards) if pid != UNLISTED.pid}):
        return ""
    # One of the machine's own that ends between two commands looks like a stranger's, but only once.
    second = strangers_on(computer, read_cards(computer, [card.gpu for card in cards]))
    lasting = {(gpu, by.user) for (gpu, pid), by in second.items() if (gpu, pid) in first}
    if lasting and not read_processes(computer.run, own_pids()):  # where its own are hidden, so may these be
        lasting = {(gpu, user) for gpu, user in lasting if user != UNKNOWN_USER}
    if not lasting:
        return ""
    users = " and ".join(sorted({user for _, user in lasting}))
    taken = ", ".join(sorted({f"{gpu.model} ({gpu.device_id})" for gpu, _ in lasting}))
    return f"Work that {users} started outside Nodeyard is computing on this machine's {taken}."
