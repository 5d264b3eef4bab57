"""Which cards the Nodes page's filter is about. As in a request, all that it says of GPUs holds for the same cards."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

import numpy as np

from scheduler_core.model.gpu_names import can_have, gpu_label, gpu_memory_gib, gpu_name, gpu_vendor, model_matches
from scheduler_core.model.node import Gpu
from scheduler_core.model.text import folded
from scheduler_core.placement.fleet.card_sets import CardGroups, CardType
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, Floats, Mask
from scheduler_core.placement.rules.cards import CardFilter, CardFootprint
from scheduler_core.reports.search_terms import Clause, Gpus, Term, Text

_ANY = Gpus()


@dataclass(frozen=True, slots=True)
class WantedCards(CardFilter):
    """Stands in for a request's filter on cards, with what the page can ask in place of its fields."""

    labels: tuple[str, ...] = ()
    gib_range: tuple[float | None, float | None] = (None, None)
    clauses: tuple[Clause, ...] = ()
    counted: Gpus = _ANY  # the term whose number of cards is being checked
    with_unknown: bool = False  # a card of unknown memory passes for any size that its model may have

    def accepts(self, gpu: Gpu) -> bool:
        has_label = not self.labels or any(self._has_label(gpu, label) for label in self.labels)
        return has_label and self._has_memory(gpu, *self.gib_range) and self._is(self.counted, gpu)

    def card_groups(self, table: FleetView) -> Mask:
        accepted, card_groups = CardFilter.card_groups(self, table), table.fleet.card_groups
        models = [term for it in self.clauses if it.models for term in it.terms]  # of `a100 t4`, either will do
        for terms in (models, *(it.terms for it in self.clauses if not it.models)):
            named = self.named_by(terms, card_groups)
            # What names no card of a node is about something else, such as its place.
            accepted = accepted & (named | ~card_groups.card_sets_with(named)[card_groups.card_set])
        return accepted

    def named_by(self, terms: Iterable[Term], card_groups: CardGroups) -> Mask:
        """The card groups that any of the terms speaks of."""
        kinds = np.zeros(len(card_groups.kinds.values), bool)
        for term in terms:
            if isinstance(term, Text):
                kinds |= np.array([term.text in it for it in card_groups.kinds.table(_text, _text, object)], bool)
            elif isinstance(term, Gpus):
                kinds |= self._kinds_of(term, card_groups)
        return kinds.take(card_groups.kind)

    def most_free(self, table: FleetView) -> Floats:
        """The most that one machine could get: whole cards, or else the largest share of one."""
        whole, share = (CardFootprint(self, 1, part).most(table) for part in (CARD, 1))
        most: Floats = np.maximum(whole, share) * (table.obtainable_gpus() > 0)
        return most

    def _kinds_of(self, term: Gpus, card_groups: CardGroups) -> Mask:
        return card_groups.kinds.table((term, self.with_unknown), lambda kind: self._is(term, kind.gpu))

    def _is(self, term: Gpus, gpu: Gpu) -> bool:
        if not term.family:
            return self._has_memory(gpu, term.size_gib or None, None)
        return model_matches(term.family if self._may_have(gpu, term.size_gib) else term.model, gpu)

    def _has_label(self, gpu: Gpu, label: str) -> bool:
        return gpu_label(gpu) == label or (self._may_have(gpu, 0) and gpu_name(label).family == gpu_label(gpu))

    def _has_memory(self, gpu: Gpu, least_gib: float | None, most_gib: float | None) -> bool:
        if (gib := gpu_memory_gib(gpu)) is None:
            return (not least_gib and most_gib is None) or self._may_have(gpu, least_gib or 0)
        return (least_gib or 0) <= gib <= (inf if most_gib is None else most_gib)

    def _may_have(self, gpu: Gpu, gib: float) -> bool:
        return self.with_unknown and gpu_memory_gib(gpu) is None and can_have(gpu_name(gpu.model).family, gib or 1)


def _text(kind: CardType) -> str:
    label = gpu_label(kind.gpu)  # also as in rtx40 or a100-8, on the way to the whole name
    joined = (label.replace(" ", ""), label.replace(" GB", "GB").replace(" ", "-"))
    return folded(" ".join([kind.gpu.model, label, *joined, gpu_vendor(kind.gpu)]))
