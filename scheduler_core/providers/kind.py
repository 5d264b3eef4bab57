"""What the rest of Nodeyard knows of a source kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from scheduler_core.model.node import Node
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.config import SourceConfig
from scheduler_core.providers.protocol import Launcher, Reader, Site
from scheduler_core.providers.tenancy import NodeMaker


@dataclass(frozen=True)
class Preset:
    """A source that needs no account, and so is added in one click."""

    name: str
    label: str  # of its button
    config: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Kind:
    """`reader` and `launcher` import a provider's SDK only when they are called."""

    label: str
    config: type[SourceConfig] = SourceConfig
    reader: Callable[[Any, Site], Reader] | None = None  # None when readings are handed to us
    launcher: Callable[[Any, Site], Launcher] | None = None
    node_maker: Callable[[Any, Site], NodeMaker] | None = None  # where node groups are the provider's own
    # Where Nodeyard launches nothing: the shell line with which people start a request on these cards of a node.
    command_line: Callable[[Request, Node, Sequence[int]], str] | None = None
    summary: str = ""  # one sentence, for an admin who chooses a kind
    sync_seconds: float = 60
    watch_seconds: float = 5  # between two calls of `watch`, while the end of a script is awaited
    watched_by_node: bool = False  # each node answers for its own machines
    measured_by_login: bool = True  # otherwise its hosts tell what its machines do
    only_one: bool = False  # it is one computer, which a second source would count twice
    open_at_first: bool = False  # takes launches without an admin allowing it first
    paid: bool = False
    keys_by_login: bool = False  # a start leaves a machine's keys as they were, and `authorize` needs Nodeyard's login
    adds_own_key: bool = False  # and yet `authorize` can give Nodeyard's key to a machine that lacks it
    lists_prices: bool = False  # which paid sources then take
    presets: tuple[Preset, ...] = ()
    extra: str = ""  # of our package
    module: str = ""  # which that extra installs

    @property
    def missing_extra(self) -> str:
        """What to install, or "" when nothing is missing."""
        try:
            if not self.module or find_spec(self.module):
                return ""
        except ModuleNotFoundError:  # its parent package
            pass
        return (
            f"{self.label} needs the extra {self.extra}. In Nodeyard's folder, run "
            f'pip install ".[{self.extra}]" and restart the server.'
        )
