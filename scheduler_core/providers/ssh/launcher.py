"""Runs machines on a source's hosts.

A launch makes nothing on a host until the machine's handle names that host. So a machine without such a handle is known
to be absent, and a launch on a host that has just died moves on, rather than wait for it to confirm a delete.
"""

from collections.abc import Callable

from scheduler_core.model.observation import Observation
from scheduler_core.providers.host.commands import CommandTimeout, Unreachable
from scheduler_core.providers.host.machines import Machines
from scheduler_core.providers.protocol import Launcher, Listed, Order, ProviderError, Refused, Site, by_machine
from scheduler_core.providers.ssh.config import SshConfig
from scheduler_core.providers.ssh.fleet import answered, on_every_host, one_host

COMMAND_SECONDS = 15  # with the wait for ssh's greeting and a lock's release, a call stays within its 20 seconds


def handle_for(node_name: str) -> dict[str, str]:
    return {"host": node_name}


def _host_of(order: Order) -> str:
    return order.node_name or order.handle.get("host", "")


def _has_begun(order: Order) -> bool:
    return order.has_run or order.handle == handle_for(_host_of(order))


class SshLauncher(Launcher):
    def __init__(self, config: SshConfig, site: Site) -> None:
        self._config = config
        self._site = site

    def create(self, order: Order) -> Observation:
        if _has_begun(order):
            return self._machines(order).create(order)
        try:
            one_host(self._config, self._site, order.node_name, COMMAND_SECONDS).run(["true"])
        except ProviderError as error:
            raise Refused(str(error)) from error
        return Observation("starting", handle=handle_for(order.node_name))

    def observe(self, order: Order) -> Observation:
        return self._ask(order, Machines.observe)

    def stop(self, order: Order) -> Observation:
        return self._ask(order, Machines.stop)

    def delete(self, order: Order) -> Observation:
        return self._ask(order, Machines.delete)

    def authorize(self, order: Order) -> None:
        self._machines(order).authorize(order)

    def warn(self, order: Order, text: str) -> None:
        self._machines(order).warn(order, text)

    def list_machines(self) -> dict[str, Listed]:
        """A host that does not answer is left out, which is safe: only what is listed is ever deleted."""
        found = on_every_host(self._config, self._site, lambda computer: Machines(computer, self._config).ids())
        # Two names may lead to one engine. Only its record says under which of them a machine was ordered.
        listed = [
            (machine_id, Listed(name if has_record else "", "", handle_for(name), f"A container on {name}"))
            for name, ids in answered(found).items()
            for machine_id, has_record in ids.items()
        ]
        return dict(listed) | by_machine((machine_id, one) for machine_id, one in listed if one.node_name)

    def _ask(self, order: Order, call: Callable[[Machines, Order], Observation]) -> Observation:
        try:
            return call(self._machines(order), order)
        except (Unreachable, CommandTimeout):
            if _has_begun(order):
                raise
            return Observation("absent")

    def _machines(self, order: Order) -> Machines:
        return Machines(one_host(self._config, self._site, _host_of(order), COMMAND_SECONDS), self._config)
