"""A second look at a batch that evicted for one machine at a time, to spare whoever the whole of it can do without.

Two 1-card machines would otherwise evict a 1-card and then a 2-card spot machine, where the second alone is enough.
"""

from collections import defaultdict
from itertools import groupby

from scheduler_core.placement.eviction.eviction import Evictor
from scheduler_core.placement.eviction.victims import fewest_for_all
from scheduler_core.placement.fleet.ledger import Load
from scheduler_core.placement.match import Match


class _Site:
    """The machines of a batch that need evictions on one node. Those in its free capacity stay as they are."""

    def __init__(self, evictor: Evictor, slots: int, placements: list[Match]) -> None:
        self._evictor, self._placed = evictor, [it for it in placements if it.clearing]
        for placement in placements[: -len(self._placed)]:
            evictor.take(placement.cards, ())
        self.count = len(self._placed)
        self._most = slots - len(placements) + self.count
        self._evicted = {victim for placement in placements for victim in placement.evicts}
        self.victims = [load for load in evictor.spot if load.claim.id in self._evicted]
        self._free = evictor.soon.plus(self.victims)
        self._chosen_for = 1  # the first machine's victims are already the fewest for it

    @property
    def slots(self) -> int:
        """Once its victims are gone."""
        return self._evictor.thresholds.slots(self._free, self._most)

    def choose_victims(self) -> None:
        if self.victims and self.count != self._chosen_for:
            evictor = self._evictor
            self.victims = fewest_for_all(evictor.thresholds, self.count, evictor.soon, evictor.spot, self.victims)
            self._free, self._chosen_for = evictor.soon.plus(self.victims), self.count

    def slots_owed_to(self, victim: Load) -> int:
        return self.slots - self._evictor.thresholds.slots(self._free.minus(victim), self._most)

    def spare(self, victim: Load) -> None:
        self.victims.remove(victim)
        self._free, self._chosen_for = self._free.minus(victim), 0

    def placements(self) -> list[Match]:
        """Placed afresh if anything changed, each machine evicting those of the victims that it needs gone."""
        if self.count == len(self._placed) and self._evicted == {load.claim.id for load in self.victims}:
            return self._placed
        first, evictor, placements = self._placed[0], self._evictor, []
        evictor.spot = self.victims
        for earlier in range(self.count):
            clearing = evictor.clearing()
            placement = Match(first.entry, first.source, first.usd_per_hour, first.scorer, clearing=clearing)
            placement.suppose(clearing.free, first.remaining.members + earlier)
            evictor.take(placement.cards, placement.evicts)
            placements.append(placement)
        return placements


def with_fewer_victims(placements: list[Match], evictors: dict[int, tuple[Evictor, int]]) -> list[Match]:
    """`evictors` has, by id, each node that evicts: as it was before the batch, and the most machines that it takes."""
    by_node = defaultdict(list)
    for placement in placements:
        by_node[placement.node_id].append(placement)
    revised: list[Match] = []
    # Tier by tier, so that no machine moves from real hardware to simulated.
    for (evicting, _), tier in groupby(placements, lambda it: (bool(it.clearing), it.source.simulated)):
        if evicting:
            sites = [
                _Site(*evictors[node_id], by_node[node_id]) for node_id in dict.fromkeys(it.node_id for it in tier)
            ]
            _settle(sites)
            revised += [placement for site in sites for placement in site.placements()]
        else:
            revised += tier
    return revised


def _settle(sites: list[_Site]) -> None:
    """Every round but the last spares somebody, so it ends."""
    while True:
        for site in sites:
            site.choose_victims()
        if not _spare_by_moving(sites):
            return


def _spare_by_moving(sites: list[_Site]) -> bool:
    """Spares, oldest first, each victim whose capacity the slots left over can stand in for. Says whether any was."""
    left_over, spared = sum(site.slots - site.count for site in sites), False
    victims = [(load, site) for site in sites for load in site.victims] if left_over else []
    for victim, site in sorted(victims, key=lambda pair: pair[0].claim.since):
        if (owed := site.slots_owed_to(victim)) <= left_over:
            site.spare(victim)
            left_over, spared = left_over - owed, True
    moving = sum(max(site.count - site.slots, 0) for site in sites)
    for site in sites if moving else ():
        count = min(site.slots, site.count + moving)
        moving -= max(count - site.count, 0)
        site.count = count
    return spared
