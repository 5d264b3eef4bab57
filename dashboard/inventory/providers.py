"""Builds a source's provider from its row."""

from django.conf import settings

from dashboard.base.installation import installation
from dashboard.inventory.models import Source
from scheduler_core.providers.protocol import Launcher, ProviderError, Reader, Site
from scheduler_core.providers.simulated import SimulatedLauncher


def _site() -> Site:
    return Site(installation().tag.hex, settings.DATA_DIR, settings.LOCAL_RUNTIME)


def reader_for(source: Source) -> Reader:
    if source.provider.reader is None:
        raise ProviderError(f"The source {source.name} changes only when a file is imported.")
    return source.provider.reader(source.provider.config(**source.config), _site())


def launcher_for(source: Source) -> Launcher:
    if source.simulated:
        return SimulatedLauncher()
    if source.provider.launcher is None:
        raise ProviderError(f"The source {source.name} can only be searched.")
    return source.provider.launcher(source.provider.config(**source.config), _site())
