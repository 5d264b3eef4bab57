"""The source `local`: this computer."""

from scheduler_core.providers.local.config import LocalConfig
from scheduler_core.providers.local.provider import LocalProvider

__all__ = ["LocalConfig", "LocalProvider"]
