"""What is the same inside a machine on every kind of source: its host name, its script and its log."""

import re

from scheduler_core.providers.host.agent.state import LOG_LIMIT_BYTES

LOGIN_NAME = re.compile(r"[a-z_][a-z0-9_.-]{0,31}")


def host_name(machine_name: str) -> str:
    """Empty if nothing of the name can be used."""
    return re.sub(r"[^a-z0-9]+", "-", machine_name.lower())[:63].strip("-")


def with_interpreter(script: str) -> str:
    return script if script.startswith("#!") else f"#!/bin/sh\n{script}"


def end_of_log(log: str) -> str:
    return log.encode()[-LOG_LIMIT_BYTES:].decode(errors="ignore")
