"""What was worked out for the nodes that were lately described. One search after another shows much the same ones."""

from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.card_sets import usable_parts
from scheduler_core.placement.fleet.usage import Entry, NodeView, usage_of, view_of

_MOST_KEPT = 2000  # about 3 MB


class RecentNode:
    """An entry never changes, and a change to its node makes a new one. So nothing here can be out of date."""

    __slots__ = ("_view", "entry", "usable", "usage")

    def __init__(self, entry: Entry) -> None:
        self.entry, self.usage = entry, usage_of(entry)
        self.usable = usable_parts(entry.node.gpus, self.usage.free_parts)
        self._view: NodeView | None = None

    def view(self, source: SourceInfo) -> NodeView:
        view = self._view
        if view is None or view.source is not source:
            view = self._view = view_of(self.entry, source, self.usage)
        return view


_by_id: dict[int, RecentNode] = {}


def recent_node(entry: Entry) -> RecentNode:
    """Any thread may ask: at worst, two work out the same."""
    node = _by_id.get(entry.id)
    if node is None or node.entry is not entry:
        if len(_by_id) >= _MOST_KEPT:
            forget()
        node = _by_id[entry.id] = RecentNode(entry)
    return node


def forget() -> None:
    _by_id.clear()
