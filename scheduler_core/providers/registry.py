"""The provider of each kind of source: the `KIND` of the module that has the kind's name."""

from importlib import import_module

from scheduler_core.model.kinds import KIND_FACTS
from scheduler_core.providers.kind import Kind

KINDS: dict[str, Kind] = {name: import_module(f"{__package__}.{name}").KIND for name in KIND_FACTS}

# The kinds of the sources that Nodeyard adds itself: at the first start, and for an imported file.
THIS_COMPUTER = "local"
IMPORTED_FILE = "file"
PRICE_LIST = "prices"
PRICE_TABLE_CONFIG = {"origin": "table"}
