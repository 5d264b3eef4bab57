"""The port on which a machine accepts ssh."""

import errno
import ipaddress
import random
import socket
from collections.abc import Collection

from scheduler_core.providers.host.agent.supervisor import address_family
from scheduler_core.providers.protocol import ProviderError, Refused

# Below the range that the system hands to outgoing connections, which could take a stopped machine's port.
PORTS = range(20000, 30000)
ANSWER_SECONDS = 3


def is_free(address: str, port: int) -> bool:
    try:
        socket.create_server((address, port), family=address_family(address)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise Refused(f"Machines cannot listen on {address}. Check the source's listen address.") from error
        return False
    return True


def choose_port(address: str, taken: Collection[int]) -> int:
    for port in random.SystemRandom().sample(PORTS, 200):
        if port not in taken and is_free(address, port):
            return port
    raise ProviderError(f"No port from {PORTS[0]} to {PORTS[-1]} is free.")


def ssh_answers(address: str, port: int) -> bool:
    """An engine's port forwarder accepts connections before anything listens behind it, so wait for the greeting."""
    if ipaddress.ip_address(address).is_unspecified:
        address = "::1" if ":" in address else "127.0.0.1"
    try:
        with socket.create_connection((address, port), ANSWER_SECONDS) as connection:
            return connection.recv(64).startswith(b"SSH-2.0-")
    except OSError:
        return False


def shown_host(address: str) -> str:
    return socket.gethostname() if ipaddress.ip_address(address).is_unspecified else address
