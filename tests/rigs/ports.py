"""Ports of loopback that no other test process takes."""

import os
import random
import socket

# Below the ports of local machines, and below those that the system hands to outgoing connections.
SERVER_PORTS = range(10_000, 20_000)
MACHINE_PORTS = range(30_000, 32_768)
PORTS_PER_WORKER = 100

_claims = []


def free_port():
    """This process's until it ends, also while a server starts or restarts: it holds the UDP port of that number."""
    while True:
        address = "127.0.0.1", random.SystemRandom().choice(SERVER_PORTS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            socket.create_server(address).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return address[1]


def machine_ports():
    """A source's settings that keep its machines, stopped ones too, off the ports of another worker's."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    first = MACHINE_PORTS[worker * PORTS_PER_WORKER]
    return {"first_port": first, "last_port": first + PORTS_PER_WORKER - 1}
