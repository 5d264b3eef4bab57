"""What is the same inside a machine on every kind of source: its host name, its script and its log."""

import base64
import re

from scheduler_core.model.output import READ_BYTES, Output, Phase
from scheduler_core.providers.host.agent.state import LOG_LIMIT_BYTES

LOGIN_NAME = re.compile(r"[a-z_][a-z0-9_.-]{0,31}")
VM_NOTICE_FILE = "/run/nodeyard/notice"  # in memory, so the next boot starts without it
# Shell text that runs its arguments as root, with the current folder as their home. On a virtual machine that folder is
# another user's, who then gets what they left in it: as on a host, a login or a job's command can go on from there.
# The trap is for a script that ends with `kill 0`.
RUN_AT_HOME = """trap : TERM
HOME=$PWD "$@" </dev/null
code=$?
[ -O . ] || find . -xdev -user 0 -exec chown -h "$(stat -c %u:%g .)" {} +
exit $code
"""
# A login may print anything first.
_REPORT = re.compile(
    r"^nodeyard-output (unstarted|running|interrupted|[0-9]{1,3}) ([0-9]{1,15}) ([0-9]{1,15})\n"
    r"([A-Za-z0-9+/\n]*?=?=?\n?)nodeyard-end$",
    re.MULTILINE,
)
_PHASES: dict[str, Phase] = {"unstarted": "unstarted", "running": "running", "interrupted": "cut_off"}


def host_name(machine_name: str) -> str:
    """Empty if nothing of the name can be used."""
    return re.sub(r"[^a-z0-9]+", "-", machine_name.lower())[:63].strip("-")


def with_interpreter(script: str) -> str:
    return script if script.startswith("#!") else f"#!/bin/sh\n{script}"


def script_starter(path: str, login: str) -> str:
    """Shell text that runs a virtual machine's script at its boot, where it would start in / with no HOME."""
    variables = f"USER=root LOGNAME=root NODEYARD_NOTICE={VM_NOTICE_FILE}"
    return f"cd ~{login} || cd ~root\nexport {variables}\nset -- {path}\n{RUN_AT_HOME}"


def end_of_log(log: str) -> str:
    return log.encode()[-LOG_LIMIT_BYTES:].decode(errors="ignore")


def read_output(report: str) -> Output | None:
    """None unless it is whole. A machine's user can write anything there, so it is only ever taken as data."""
    if not (found := _REPORT.search(report)):
        return None
    status, start, size = found[1], int(found[2]), int(found[3])
    try:
        data = base64.b64decode(found[4])[:READ_BYTES]
    except ValueError:
        return None
    unread = max(size - start - len(data), 0) if len(data) == READ_BYTES else 0
    return Output(_PHASES.get(status, "exited"), int(status) if status.isdecimal() else None, data, start, unread)
