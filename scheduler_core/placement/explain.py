"""Why nodes do not fit, read from the same requirements that filtered them."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import isnan

import numpy as np

from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.sizes import TYPE
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.partial_sort import Key, first_rows
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, Floats, Ints, Mask, counted, figure, listed
from scheduler_core.placement.fleet.usage import NOTHING_KEPT, NodeView
from scheduler_core.placement.rules.cards import CardFilter
from scheduler_core.placement.rules.compile import OBSTACLE_PATH
from scheduler_core.placement.rules.hints import QUERY_PATH
from scheduler_core.placement.rules.requirement import Amount, Requirement
from scheduler_core.placement.rules.scope import ANYWHERE, Scope

_KEPT = "; capacity is kept for a machine that starts later"
_EVICTED = ", even with spot machines gone"
_MOST_KEPT_TRIED = 100  # nodes
_MOST_NAMED = 2  # requirements, in one sentence


@dataclass(frozen=True, slots=True)
class Objection:
    requirement: str
    text: str  # words to follow the node's name, such as "needs 4 GPUs, 2 free"
    never: bool  # it would not fit even if the node were empty


@dataclass(frozen=True, slots=True)
class Narrowing:
    requirement: str
    label: str
    remaining: int
    dropped: int
    why: str  # one of the nodes that dropped out, and its reason


def reasons(fleet: Fleet, request: Request, node_id: int, scope: Scope = ANYWHERE) -> list[Objection]:
    """Every reason that the node does not match; none if it does, or if there is no such node."""
    decision = Decision(fleet, request, scope)
    return [reason for row in fleet.rows([node_id]).tolist() for reason in _reasons(decision, row)]


def near_misses(
    fleet: Fleet, request: Request, scope: Scope = ANYWHERE, limit: int = 10
) -> list[tuple[NodeView, list[Objection]]]:
    """Nodes that do not match, closest first: those that are only full, then by fewest and smallest shortfalls."""
    decision = Decision(fleet, request, scope)

    def lasting(rows: Ints) -> Ints:
        emptied = FleetView(fleet, rows).if_empty()
        failures = np.zeros(len(rows), np.intp)
        for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
            if requirement.about != "state":
                failures += ~mask[rows] & ~requirement.condition.mask(emptied)
        return failures

    def failures(rows: Ints) -> Ints:
        counts: Ints = np.count_nonzero([~mask[rows] for mask in decision.masks], axis=0)
        return counts

    def shortfall(rows: Ints) -> Floats:
        return sum((_shortfall(decision, it, rows) for it in decision.requirements), np.zeros(len(rows)))

    keys = [lasting, failures, shortfall, decision.ranking.places, decision.ranking.ids]
    rows = first_rows(np.flatnonzero(~decision.survivors[-1]), keys, limit)
    return [(fleet.view_at(row), _reasons(decision, row)) for row in rows.tolist()]


def verdict(fleet: Fleet, request: Request, scope: Scope = ANYWHERE) -> str:
    """What blocks the request, as words to follow "Nothing fits now: ". Empty if something fits."""
    if not len(fleet):
        return "there are no nodes yet"
    decision = _cause_first(Decision(fleet, request, scope))
    if (step := _last_step(decision)) is None:
        return ""
    text = _blocker(decision, step)
    return text + _KEPT if _KEPT not in text and _only_kept_capacity_blocks(decision) else text


def blocker_of(fleet: Fleet, request: Request, scope: Scope = ANYWHERE) -> str:
    """The path of the requirement that the verdict names. Empty if something fits."""
    decision = _cause_first(Decision(fleet, request, scope))
    return "" if (step := _last_step(decision)) is None else decision.requirements[step].path


def _last_step(decision: Decision) -> int | None:
    return next((at for at, left in enumerate(decision.survivors[1:]) if not left.any()), None)


def _cause_first(decision: Decision) -> Decision:
    """With its requirements in an order in which the cause, and no other, is the one that leaves no node.

    The funnel's order does not see to that. If the nodes with a label are full or down, they have dropped out before
    the label is asked for, and it is the label that takes the last node.
    """
    if (step := _last_step(decision)) is None:
        return decision
    suited = _suited_rows(decision)
    if len(suited):
        later = [not mask[suited].all() for mask in decision.masks]
        if later[step]:
            return decision
    else:  # no wait would help, so being full is not the cause
        later = [_reads_capacity(requirement) for requirement in decision.requirements]
        if not later[step]:
            return decision
    order, ordered = sorted(range(len(later)), key=later.__getitem__), copy(decision)
    ordered.requirements, ordered.masks = (
        [decision.requirements[at] for at in order],
        [decision.masks[at] for at in order],
    )
    del ordered.survivors
    return ordered


def _suited_rows(decision: Decision) -> Ints:
    """The nodes that would match if they were in service and empty."""
    rows = np.arange(len(decision.fleet))
    for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
        passes = mask[rows]
        if requirement.about != "state" and requirement.path != OBSTACLE_PATH and not passes.all():
            passes[~passes] = requirement.condition.mask(FleetView(decision.fleet, rows[~passes]).if_empty())
            rows = rows[passes]
    return rows


def _blocker(decision: Decision, step: int) -> str:
    requirement, rows = decision.requirements[step], np.flatnonzero(decision.survivors[step])
    if decision.scope.node_id is not None and requirement.path != "node":
        return _example(decision, requirement, rows)
    if requirement.amount:
        return _amount_verdict(decision, requirement, requirement.amount, step)
    if requirement.path == "resources.gpu_models":
        models = listed(list(decision.footprint.cards.filter.models))
        return f"{_no_node(decision, step)} has a GPU of model {models}"
    if requirement.path == TYPE and (name := decision.request.machine.instance_type):
        return f"{_no_node(decision, step)} has the instance type {name} that {TYPE} names"
    if requirement.path == "node":
        return "the chosen node no longer exists"
    example = _example(decision, requirement, rows)
    if len(rows) == 1:
        return example
    return f"none of {counted(len(rows), 'node')} {_passing([requirement])}; for example, {example}"


def _passing(requirements: list[Requirement]) -> str:
    """Only a request's own fields are quoted. What a launch needs of a source is nothing that the reader wrote."""
    own = [it for it in requirements if not it.path.startswith("launch.")]
    labels = [f"“{it.label}”" for it in own if not it.said_of_a_node]
    verbs = ["takes this launch"] if len(own) < len(requirements) else []
    verbs += [it.said_of_a_node for it in own if it.said_of_a_node]
    if len(labels) > _MOST_NAMED:
        verbs.append("meets the other requirements")
    elif labels:
        verbs.append(f"passes {listed(labels, 'and')}")
    return " and ".join(verbs)


def narrowing(fleet: Fleet, request: Request, scope: Scope = ANYWHERE) -> list[Narrowing]:
    """The funnel for a reader, ordered so that the step that leaves no node is the one that the verdict names."""
    decision, steps = _cause_first(Decision(fleet, request, scope)), []
    for requirement, before, mask in zip(decision.requirements, decision.survivors, decision.masks, strict=False):
        rows = np.flatnonzero(before & ~mask)
        example = _example(decision, requirement, rows) if len(rows) else ""
        steps.append(Narrowing(requirement.path, requirement.label, int(before.sum()) - len(rows), len(rows), example))
    return steps


def _shortfall(decision: Decision, requirement: Requirement, rows: Ints) -> Floats:
    """From 0, for enough, to 1."""
    if not (amount := requirement.amount):
        return np.zeros(len(rows))
    gap: Floats = (decision.read(requirement, amount.offered, rows) - amount.wanted) / (amount.wanted or 1)
    return np.minimum(np.fmax(gap if amount.ceiling else -gap, 0), 1)


def _reads_capacity(requirement: Requirement) -> bool:
    return requirement.about == "capacity" or requirement.path == QUERY_PATH


def _pass_with_nothing_kept(decision: Decision, requirements: list[Requirement], rows: Ints) -> Mask:
    """Which of these nodes would meet these requirements if they had no reservation or hold."""
    fleet, eviction = decision.fleet, decision.eviction

    def nodes(evicting: bool) -> FleetView:
        entries = []
        for row in rows.tolist():
            ledger = fleet.ledger(fleet.entries[row].id)
            evicted = ledger.yielding_but(eviction.spared) if evicting and eviction and eviction.allowed[row] else []
            entry = ledger.without(evicted)
            entries.append(
                replace(entry, claims=tuple(it for it in entry.claims if not it.reserved), kept=NOTHING_KEPT)
            )
        return FleetView(fleet.beside(entries))

    tables = {evicting: nodes(evicting) for evicting in {it.about == "capacity" for it in requirements}}
    passes = np.ones(len(rows), bool)
    for requirement in requirements:
        passes &= requirement.condition.mask(tables[requirement.about == "capacity"])
    return passes


def _only_kept_capacity_blocks(decision: Decision) -> bool:
    rows = decision.fleet.rows(sorted(decision.fleet.keeping))
    for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
        rows = rows if _reads_capacity(requirement) else rows[mask[rows]]
    on_capacity = list(filter(_reads_capacity, decision.requirements))
    return bool(len(rows) and _pass_with_nothing_kept(decision, on_capacity, rows[:_MOST_KEPT_TRIED]).any())


def _example(decision: Decision, requirement: Requirement, rows: Ints) -> str:
    fleet = decision.fleet
    closest: list[Key] = [partial(_shortfall, decision, requirement)] if requirement.amount else []
    if requirement.alone:  # a node without GPUs shows nothing of why the others' GPUs will not do
        closest.append(lambda rows: ~CardFilter().mask(FleetView(fleet, rows)))
    row = int(first_rows(rows, [*closest, lambda rows: fleet.number("id")[rows]], 1)[0])
    view = fleet.view_at(row)
    text = _reason(decision, requirement, row, view).text
    return f"{view.node.name}{':' if text.startswith('needs') else ''} {text}"


def _reasons(decision: Decision, row: int) -> list[Objection]:
    view, found, no_such_card = decision.fleet.view_at(row), [], False
    rows = np.array([row])
    online = view.node.status == "up" and not view.source.stale
    for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
        if mask[row]:
            continue
        # Once no card is left, a later GPU condition counts only if it fails by itself as well.
        if (
            requirement.alone
            and no_such_card
            and (not view.cards or requirement.amount or decision.read(requirement, requirement.alone.mask, rows)[0])
        ):
            continue
        no_such_card |= requirement.alone is not None
        reason = _reason(decision, requirement, row, view)
        # A node that is not online has no free figures to quote.
        if online or reason.never or requirement.about != "capacity":
            found.append(reason)
    return found


def _reason(decision: Decision, requirement: Requirement, row: int, view: NodeView) -> Objection:
    node = FleetView(decision.fleet, rows := np.array([row]))
    emptied = node.if_empty()
    never = requirement.about != "state" and not requirement.condition.mask(emptied)[0]
    if amount := requirement.amount:
        offered = float((amount.offered(emptied) if never else decision.read(requirement, amount.offered, rows))[0])
        text = _amount_problem(amount, offered, never)
        text += _EVICTED if not never and offered > amount.offered(node)[0] else ""
    else:
        text = requirement.problem(view) if requirement.problem else ""
    if not never and view.id in decision.fleet.keeping and _reads_capacity(requirement):
        text += _KEPT if _pass_with_nothing_kept(decision, [requirement], rows)[0] else ""
    return Objection(requirement.path, text, never)


def _amount_problem(amount: Amount, offered: float, never: bool) -> str:
    if amount.ceiling:
        return "has no price" if isnan(offered) else f"costs {amount.text(offered)}, over {amount.text(amount.wanted)}"
    needs = f"needs {amount.text(amount.wanted)}{amount.of}"
    if isnan(offered):
        return f"{needs}, and does not report how much is free"
    have = amount.text(offered) if amount.of else figure(offered)
    return f"{needs}, has {f'only {have}' if offered else 'none'}" if never else f"{needs}, {have} free"


def _no_node(decision: Decision, step: int, *implied: str) -> str:
    """A verdict is true only of the nodes that reached its step, so it names what ruled out a better one."""
    earlier = list(zip(decision.requirements[:step], decision.masks, strict=False))
    kept = [mask for before, mask in earlier if before.path in ("status", "hosts", *implied)]
    others = np.logical_and.reduce([~decision.survivors[step], *kept])
    amount = decision.requirements[step].amount
    if amount and not amount.ceiling:
        offered = np.nan_to_num(decision.read(decision.requirements[step], amount.offered))
        others &= offered > offered[decision.survivors[step]].max()
    ruled_out = [others & left & ~mask for left, (_, mask) in zip(decision.survivors, earlier, strict=False)]
    named = [before for (before, _), rows in zip(earlier, ruled_out, strict=True) if rows.any()]
    return f"no node that {_passing(named)}" if named else "no node"


def _amount_verdict(decision: Decision, requirement: Requirement, amount: Amount, step: int) -> str:
    offered = decision.read(requirement, amount.offered)[decision.survivors[step]]
    offered = offered[~np.isnan(offered)]
    cards, gpus = decision.footprint.cards, requirement.path == "resources.gpus"
    nodes = _no_node(decision, step, "resources.gpu_models" if gpus and cards.share == CARD else "")
    if amount.ceiling:
        lowest = f"the lowest price is {amount.text(offered.min())}" if len(offered) else "none has a price"
        return f"{nodes} costs {amount.text(amount.wanted)} or less; {lowest}"
    wanted, unit = f"{amount.text(amount.wanted)}{amount.of} free", "node"
    if gpus and cards.share == CARD:
        models = [model if cards.count == 1 else f"{model}s" for model in cards.filter.models]
        wanted = f"{cards.count} free {listed(models)}" if models else counted(cards.count, "free GPU")
    elif gpus:
        unit = "card"
    if not offered.any():
        return f"{nodes} has {wanted}"
    most = amount.text(offered.max()) if amount.of else figure(offered.max())
    evicted = offered.max() > np.nanmax(amount.offered(decision.table)[decision.survivors[step]])
    return f"{nodes} has {wanted}; the most on one {unit} is {most}{_EVICTED if evicted else ''}"
