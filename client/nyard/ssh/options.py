"""The ssh options that log in to one machine. `nyard ssh` passes them, and `ssh-config` writes them down."""

import re
import shlex
import sys
import time
from pathlib import Path

from nyard.api import Api, Json, polls
from nyard.failures import Failure
from nyard.machines import ID, PASSING_STATES, booked_from, find_machine, settled, standing
from nyard.settings import config_folder, write_private
from nyard.ssh.key import Key, own_key, save_on_profile
from nyard.terminal import progress, tell

KEY_WAIT_SECONDS = 60
_LOGIN = re.compile(r"\w[\w.@-]*", re.ASCII)
_HOST_KEY = re.compile(r"[\w.@-]+ [A-Za-z0-9+/=]+", re.ASCII)


def ssh_options(api: Api, name_or_id: str) -> dict[str, str]:
    """Waits until the machine runs and has the client's key."""
    machine = find_machine(api, name_or_id, or_as_guest=True)
    if booked_from(machine):
        raise Failure(standing(machine))
    if machine["state"] in PASSING_STATES:
        [machine] = settled(api, [machine])
    machine_id = _checked(ID, machine["id"], "id")
    login, key = api.call("GET", f"/machines/{machine_id}/login"), own_key()
    if key.fingerprint not in login["fingerprints"]:
        _hand_over(api, machine, key)
    return {
        "User": _checked(_LOGIN, login["login"], "login name"),
        "ProxyCommand": own_command("tunnel", machine_id),
        "IdentityFile": quoted(key.path),
        "IdentitiesOnly": "yes",
        "PreferredAuthentications": "publickey",
        "ServerAliveInterval": "30",
        # A container's ssh server needs half the CPU for these that it does for ssh's own first choice.
        "Ciphers": "aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes256-ctr",
        **_host_key_options(machine_id, login["host_key"]),
    }


def _hand_over(api: Api, machine: Json, key: Key) -> None:
    save_on_profile(api, key)
    deadline = time.monotonic() + KEY_WAIT_SECONDS
    with progress() as show:
        for _ in polls():
            if key.fingerprint in api.call("GET", f"/machines/{machine['id']}/login")["fingerprints"]:
                return
            if time.monotonic() > deadline:
                raise Failure(f"{machine['name']} has not got your key after {KEY_WAIT_SECONDS} s. See its page.")
            show(f"Waiting until {machine['name']} has your key.")


def _host_key_options(machine_id: str, host_key: str | None) -> dict[str, str]:
    known_hosts = config_folder() / "known_hosts" / machine_id
    if host_key:
        write_private(known_hosts, f"{machine_id} {_checked(_HOST_KEY, ' '.join(host_key.split()[:2]), 'host key')}\n")
    elif not known_hosts.exists():
        tell("Nodeyard does not know this machine's host key, so ssh will trust the first one that it sees.")
        write_private(known_hosts, "")
    return {
        "HostKeyAlias": machine_id,
        "UserKnownHostsFile": quoted(known_hosts),
        "StrictHostKeyChecking": "yes" if host_key else "accept-new",
        "UpdateHostKeys": "no",
        "CheckHostIP": "no",
    }


def _checked(pattern: re.Pattern[str], text: str, what: str) -> str:
    """ssh's options can run commands, so the server's words go into them only in their expected shape."""
    if not pattern.fullmatch(text):
        raise Failure(f"The server gave “{text}” as the machine's {what}, which is not safe to hand to ssh.")
    return text


def own_command(*arguments: str) -> str:
    """By its Python, since an editor's PATH may lack nyard. -P keeps the current folder's modules out."""
    return shlex.join([_spellable(sys.executable), "-P", "-m", "nyard", *arguments])


def quoted(path: Path) -> str:
    return f'"{_spellable(str(path))}"'


def _spellable(path: str) -> str:
    if found := re.search(r"""["'%\\\n]|\$\{""", path):
        raise Failure(f"ssh's options cannot name {path}, because of its {found[0]!r}. Use another folder.")
    return path
