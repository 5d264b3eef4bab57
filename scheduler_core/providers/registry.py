"""The source kinds. Adding one takes a provider folder and a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from scheduler_core.providers.local import LocalConfig, LocalProvider
from scheduler_core.providers.protocol import Launcher, Reader, Site


class NoConfig(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Kind:
    label: str
    config: type[BaseModel] = NoConfig
    reader: Callable[[Any, Site], Reader] | None = None  # None when readings are handed to us
    launcher: Callable[[Any, Site], Launcher] | None = None
    sync_seconds: float = 60
    only_one: bool = False  # it is one computer, which a second source would count twice
    open_at_first: bool = False  # takes launches without an admin allowing it first


KINDS = {
    "local": Kind(
        "This computer", LocalConfig, LocalProvider, LocalProvider, sync_seconds=15, only_one=True, open_at_first=True
    ),
    "file": Kind("Imported file"),
}
