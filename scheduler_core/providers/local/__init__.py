"""The source `local`: this computer."""

from scheduler_core.providers.kind import Kind
from scheduler_core.providers.local.config import LocalConfig
from scheduler_core.providers.local.provider import LocalProvider

__all__ = ["KIND", "LocalConfig", "LocalProvider"]

KIND = Kind(
    "This computer",
    LocalConfig,
    LocalProvider,
    LocalProvider,
    summary="The computer that Nodeyard runs on.",
    sync_seconds=15,
    watch_seconds=0.5,
    measured_by_login=False,
    only_one=True,
    open_at_first=True,
)
