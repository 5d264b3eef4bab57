"""The columnar engine against plain readings, on seeded random fleets."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from scheduler_core.placement.explain import blocker_of, narrowing, near_misses, reasons, verdict
from scheduler_core.placement.schedule import capacity_for, count_matches, plan, schedule
from scheduler_core.placement.suggest import suggest
from scheduler_core.reports import totals
from scheduler_core.reports.browse import SORTS, browse, facets, matching_ids
from scheduler_core.reports.choices import choices
from scheduler_core.reports.node_filter import NO_GPU, NodeFilter
from tests.rounds import rounds
from tests.scheduler_core.placement import plain
from tests.scheduler_core.placement.fleets import (
    GROUPS,
    SOURCES,
    changed,
    fleet_from,
    hold,
    random_entry,
    random_fleet,
    random_request,
    random_scope,
)


@pytest.fixture(params=range(rounds(4)))
def dice(request):
    return random.Random(request.param)


def views_of(fleet):
    return [fleet.view(entry.id) for entry in fleet.entries]


def test_the_engine_matches_the_nodes_that_a_plain_reading_does(dice):
    fleet, found = random_fleet(dice, 120), 0
    views = views_of(fleet)
    for _ in range(120):
        request, scope = random_request(dice, fleet), random_scope(dice)
        expected = {view.id for view in views if plain.matches(view, views, fleet.groups, request, scope)}
        result = schedule(fleet, request, scope, len(fleet))
        assert {match.node_id for match in result.matches} == expected, (request, scope)
        remaining = [step.remaining for step in result.funnel]
        assert remaining == sorted(remaining, reverse=True)
        assert remaining[-1] == result.count == count_matches(fleet, request, scope) == len(expected)
        assert all(match.why.endswith(".") and "nan" not in match.why for match in result.matches[:5])
        found += bool(expected)
    assert found > 40


def test_the_first_few_matches_are_the_start_of_the_whole_ranking(dice):
    fleet = random_fleet(dice, 700)
    for _ in range(25):
        request, limit = random_request(dice, fleet), dice.choice([0, 1, 7, 50])
        whole, few = ([it.node_id for it in schedule(fleet, request, limit=n).matches] for n in (700, limit))
        assert few == whole[:limit]


def test_a_node_has_reasons_exactly_when_it_does_not_match(dice):
    fleet = random_fleet(dice, 40)
    for _ in range(40):
        request, scope = random_request(dice, fleet), random_scope(dice)
        result = schedule(fleet, request, scope)
        matched, misses = {match.node_id for match in result.matches}, near_misses(fleet, request, scope, 40)
        assert {view.id for view, why in misses if why and all(it.text for it in why)} == set(range(40)) - matched
        assert not any(reasons(fleet, request, node_id, scope) for node_id in list(matched)[:3])
        assert bool(verdict(fleet, request, scope)) == (not matched)
        steps = narrowing(fleet, request, scope)
        assert steps[-1].remaining == result.count == 40 - sum(step.dropped for step in steps if step.why)
        assert next((step.requirement for step in steps if not step.remaining), "") == blocker_of(fleet, request, scope)


def test_a_batch_is_what_single_launches_would_have_been(dice):
    for _ in range(20):
        fleet = random_fleet(dice, 25)
        # A batch reads the scarcity of models only once. Some fleets are short of CPU, and some are not.
        fleet.demand = replace(fleet.demand, preferences={}, counts={1: 30}, other_cpus=dice.choice([0, 1e9]))
        request, scope, count = random_request(dice, fleet), random_scope(dice), dice.choice([2, 5, 20])
        before, capacity = views_of(fleet), capacity_for(fleet, request, scope)
        batch = plan(fleet, request, count, scope)
        assert views_of(fleet) == before
        assert bool(batch) == (capacity >= count)
        if request.hints.group == GROUPS[0].id:
            assert not batch or len({placement.node_id for placement in batch.placements}) == 1
            continue
        singles = []
        while len(singles) < count and (single := plan(fleet, request, 1, scope)):
            singles += single.placements
            hold(fleet, singles[-1], request.hints.group or "")
        assert len(singles) == min(capacity, count), request
        if batch:
            assert summary(batch.placements) == summary(singles), request


def summary(matches):
    return [(match.node_id, match.cards, match.held, match.usd_per_hour, match.why) for match in matches]


def test_suggestions_are_true_and_are_found_whenever_some_node_is_in_reach(dice):
    fleet, tried = random_fleet(dice, 60), 0
    while tried < 25:
        request, scope = random_request(dice, fleet), replace(random_scope(dice), node_id=None)
        if count_matches(fleet, request, scope):
            continue
        tried += 1

        def check(changes, request=request, scope=scope):
            return count_matches(fleet, changed(request, changes), scope)

        found = suggest(fleet, request, scope, check)
        assert 1 <= len(found) <= 6, (request, scope)
        assert all(one.count == check(one.changes) > 0 for one in found)


def random_filter(dice):
    options = {
        "q": ["N1", "a100 belg", "vision-1", "team=speech", "lab", "nothing"],
        "sources": [("lab",), ("demo", "cloud", "grid")],
        "gpu_models": [("A100 80 GB",), ("T4 16 GB", NO_GPU)],
        "availability": [("free_gpu",), ("busy", "blocked", "offline")],
        "regions": [("Unknown", "eu-west-1")],
        "countries": [("France",)],
        "ranges": [{"free_gpus": (1, None)}, {"free_cpus": (None, 8), "gpu_memory_gib": (20, 50)}],
    }
    return NodeFilter(**{name: dice.choice(options[name]) for name in dice.sample(sorted(options), dice.randrange(3))})


def everything_about(fleet, seed):
    dice = random.Random(seed)
    answers = [sorted(views_of(fleet), key=lambda view: view.id), totals.allocation(fleet)]
    answers.append(replace(choices(fleet), labels={}))
    for _ in range(8):
        request, wanted = changed(random_request(dice, fleet), {"filters.sources": None}), random_filter(dice)
        result = schedule(fleet, request)
        answers += [result.funnel, summary(result.matches), facets(fleet, wanted)]
        answers.append(browse(fleet, wanted, dice.choice(["", "-"]) + dice.choice(list(SORTS))))
        answers += [chart(fleet, wanted) for chart in (totals.gpus_by_model, totals.fits_by_model)]
        answers.append(totals.capacity_by_source(fleet, wanted))
    return answers


def test_a_fleet_patched_by_any_changes_equals_one_freshly_loaded(dice):
    fleet, entries, sources = fleet_from(SOURCES, [], GROUPS), {}, SOURCES
    for step in range(1, 41):
        action = dice.random()
        if action < 0.65:
            new = [random_entry(dice, dice.randrange(500)) for _ in range(dice.choice([1, 1, 20, 250]))]
            new = [entry for entry in new if entry.source in fleet.sources]
            fleet.put(new)
            entries |= {entry.id: entry for entry in new}
        elif action < 0.9:
            gone = dice.choices(range(500), k=dice.choice([1, 30, 900]))
            fleet.remove(gone)
            entries = {number: entry for number, entry in entries.items() if number not in gone}
        else:
            sources = [replace(source, stale=dice.random() < 0.2) for source in dice.sample(SOURCES, 6)]
            fleet.set_sources(sources)
            entries = {number: entry for number, entry in entries.items() if entry.source in fleet.sources}
        if step % 10 == 0:
            assert everything_about(fleet, step) == everything_about(
                fleet_from(sources, entries.values(), GROUPS), step
            )


def availability_of(view):
    states = {card.state for card in view.cards}
    if view.node.kind == "offer":
        return None
    if view.source.stale or view.node.status in ("down", "standby"):
        return "offline"
    if "obtainable" in states:
        return "free_gpu"
    if "blocked" in states or view.node.status == "draining":
        return "blocked"
    return "busy" if states or 0 in (view.free.cpus, view.free.memory_gib) else None


def facet_values(view):
    return {
        "sources": {view.source.name},
        "gpu_models": {card.label for card in view.cards} or {NO_GPU},
        "availability": {availability_of(view)} - {None},
        "regions": {view.node.region or "Unknown"},
        "countries": {view.node.country or "Unknown"},
    }


def is_within(figure, low, high):
    return figure is not None and (low or 0) <= figure <= (1e9 if high is None else high)


def text_of(card):
    return f"{card.model} {card.label} {card.vendor}".lower()


def cards_wanted(wanted, view):
    """Whatever a filter says of GPUs must hold for the same cards."""
    words = [word for word in wanted.q.lower().split() if any(word in text_of(card) for card in view.cards)]
    memory = wanted.ranges.get("gpu_memory_gib", (None, None))
    return [
        card
        for card in view.cards
        if card.label in (wanted.gpu_models or [card.label])
        and (memory == (None, None) or is_within(card.memory_gib, *memory))
        and all(word in text_of(card) for word in words)
    ]


def selects(wanted, view):
    node, cards = view.node, cards_wanted(wanted, view)
    text = [node.name, view.source.name, node.region, node.country, node.city, node.cell, node.instance_type]
    text += [*map(text_of, view.cards), *map("=".join, node.labels.items()), *(work.owner for work in view.workloads)]
    free = [card.free_share for card in cards if card.state == "obtainable"]
    figures = {"gpu_memory_gib": cards[0].memory_gib if cards else None}
    if node.kind == "host":
        figures |= {"free_gpus": free.count(1) or max(free, default=0), "free_cpus": view.free.cpus}
    values = facet_values(view)
    if view.cards:
        values["gpu_models"] = {card.label for card in cards}
        values["availability"] -= set() if free else {"free_gpu"}
    return (
        all(word in " ".join(filter(None, text)).lower() for word in wanted.q.lower().split())
        and all(found & set(chosen) for name, found in values.items() if (chosen := getattr(wanted, name)))
        and all(is_within(figures.get(name), *bounds) for name, bounds in wanted.ranges.items())
    )


def test_the_nodes_page_selects_and_counts_what_a_plain_reading_does(dice):
    fleet = random_fleet(dice, 350)
    views = views_of(fleet)
    for _ in range(8):
        wanted = random_filter(dice)
        expected = sorted((view.node.kind == "offer", view.id) for view in views if selects(wanted, view))
        assert matching_ids(fleet, wanted) == [node_id for _, node_id in expected], wanted
        assert [view.id for view in browse(fleet, wanted, "name", 5, 10).views] == matching_ids(fleet, wanted)[5:15]
        name, values = dice.choice(list(facets(fleet, wanted).items()))
        others = [view for view in views if selects(replace(wanted, **{name: ()}), view)]
        for field, counted in (("count", others), ("simulated", [view for view in others if view.source.simulated])):
            ticked = ((view, value) for view in counted for value in facet_values(view)[name])
            counts = Counter(value for view, value in ticked if selects(replace(wanted, **{name: (value,)}), view))
            assert Counter({it.value: getattr(it, field) for it in values}) == counts


def test_totals_add_up_to_the_nodes_own_figures(dice):
    fleet = random_fleet(dice, 200)
    for simulated, tally in ((False, totals.totals(fleet).real), (True, totals.totals(fleet).simulated)):
        own = [view for view in views_of(fleet) if view.source.name not in ("cloud", "prices", "grid")]
        own = [view for view in own if view.source.simulated == simulated]
        cards = [card for view in own for card in view.cards]
        assert (tally.nodes, tally.gpus.total) == (len(own), len(cards))
        assert tally.gpus.obtainable == pytest.approx(sum(view.free.gpus for view in own))
        assert tally.gpus.blocked == pytest.approx(sum(card.free_share for card in cards if card.state == "blocked"))
        assert tally.gpus.offline == sum(card.state == "offline" for card in cards)
        rows = [row for row in totals.allocation(fleet) if row.simulated == simulated]
        assert sum(row.ours + row.others for row in rows) == pytest.approx(tally.gpus.in_use)
        assert sum(row.cpus_total for row in rows) == sum(view.total.cpus for view in own)
        meters = [it.cpus for it in totals.capacity_by_source(fleet) if it.simulated == simulated]
        assert sum(meter.free for meter in meters) == pytest.approx(sum(view.free.cpus for view in own))
        whole = [Counter(c.label for c in view.cards if (c.state, c.free_share) == ("obtainable", 1)) for view in own]
        assert tally.largest_fit == max(max(counts.values(), default=0) for counts in whole)
        for model in (it for it in totals.fits_by_model(fleet) if it.simulated == simulated):
            assert model.fits == {size: sum(counts[model.label] // size for counts in whole) for size in (1, 2, 4, 8)}
