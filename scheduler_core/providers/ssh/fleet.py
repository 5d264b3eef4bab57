"""A source's hosts, one at a time or all at once, with the host keys that were pinned at first contact."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from scheduler_core.providers.host.commands import Unreachable
from scheduler_core.providers.protocol import Pins, ProviderError, Site
from scheduler_core.providers.ssh.access import KeyLogin
from scheduler_core.providers.ssh.computer import RemoteComputer
from scheduler_core.providers.ssh.config import SshConfig
from scheduler_core.providers.ssh.connections import Route, first_contact, wait_for
from scheduler_core.providers.ssh.hosts import SshHost
from scheduler_core.providers.ssh.keys import open_key

HOSTS_AT_ONCE = 64
HOST_SECONDS = 90  # after first contact
MAX_NAMED = 5

T = TypeVar("T")
logger = logging.getLogger(__name__)


def _routes_to(hosts: Sequence[SshHost], config: KeyLogin, pins: Pins) -> list[Route | Unreachable]:
    """Pins may live in a database, so only the caller's thread touches them."""
    key = open_key(config.private_key.get_secret_value(), config.passphrase.get_secret_value())
    ways = [(config.gateway, host) if config.gateway else (host,) for host in hosts]
    routes = [Route(way, tuple(pins.get(hop.pin) for hop in way), key) for way in ways]
    met = wait_for(_meet_all(routes))
    return [
        _pinned(new, pins) if isinstance(new, Route) and new != old else new
        for old, new in zip(routes, met, strict=True)
    ]


def _pinned(route: Route, pins: Pins) -> Route:
    """If another process came first and saw another key, that one holds."""
    shown = zip(route.hosts, route.host_keys, strict=True)
    return replace(route, host_keys=tuple(key and pins.setdefault(host.pin, key) for host, key in shown))


async def _meet_all(routes: Sequence[Route]) -> list[Route | Unreachable]:
    return await asyncio.gather(*map(_meet, routes))


async def _meet(route: Route) -> Route | Unreachable:
    try:
        return route if all(route.host_keys) else await first_contact(route)
    except Unreachable as error:
        return error


def route_to(host: SshHost, config: KeyLogin, pins: Pins) -> Route:
    (route,) = _routes_to([host], config, pins)
    if isinstance(route, Unreachable):
        raise route
    return route


def one_host(config: SshConfig, site: Site, node_name: str, seconds: float) -> RemoteComputer:
    if not (host := config.host_named(node_name)):
        raise ProviderError(f"{node_name} is not among this source's hosts.")
    return RemoteComputer(route_to(host, config, site.pins), config, site.installation_id, seconds)


def on_every_host(config: SshConfig, site: Site, work: Callable[[RemoteComputer], T]) -> dict[str, T | Unreachable]:
    """By node name, in the order of the settings. Each host has a time limit of its own, and fails alone."""

    def work_on(route: Route | Unreachable) -> T | Unreachable:
        if isinstance(route, Unreachable):
            return route
        try:
            return work(RemoteComputer(route, config, site.installation_id, HOST_SECONDS))
        except Unreachable as error:
            return error
        except ProviderError as error:
            return Unreachable(route.host.name, f"cannot be read: {str(error).rstrip('.')}")
        except Exception:  # such as from a tool's answer in a form that nobody foresaw
            logger.exception("The host %s could not be read.", route.host.name)
            return Unreachable(route.host.name, "gives an answer that is not understood. The server's log has more")

    hosts, found = config.listed_hosts, dict[str, T | Unreachable]()
    with ThreadPoolExecutor(HOSTS_AT_ONCE, thread_name_prefix="ssh-host") as pool:
        for host, outcome in zip(hosts, pool.map(work_on, _routes_to(hosts, config, site.pins)), strict=True):
            found[host.name] = outcome
            site.report_progress(f"{len(found)} of {len(hosts)} hosts")
    return found


def answered(outcomes: dict[str, T | Unreachable]) -> dict[str, T]:
    """Raises ProviderError if no host did."""
    if found := {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, Unreachable)}:
        return found
    causes = " ".join(map(str, list(outcomes.values())[:MAX_NAMED]))
    raise ProviderError(causes if len(outcomes) == 1 else f"None of the {len(outcomes)} hosts can be read. {causes}")
