"""A source's mounts as folders of a host."""

import re
from collections.abc import Sequence
from itertools import permutations
from pathlib import PurePosixPath

from scheduler_core.providers.host.commands import RunCommand, output_of, shell
from scheduler_core.providers.host.containers.kit import KIT
from scheduler_core.providers.mounts import Mount, read_mount
from scheduler_core.providers.protocol import Refused

# Prints the first of the folders that the engine will certainly not find. Docker's daemon may open what is closed to
# us, and where we cannot even see its own folder, it has other folders than ours.
_LACKED = """
engine=$1 root=$2; shift 2
[ "$engine" = podman ] || [ -e "$root" ] || exit 0
for origin; do
    [ -e "$origin" ] && continue
    at=$origin; until [ -e "$at/" ] || [ -z "$at" ]; do at=${at%/*}; done
    [ "$engine" = podman ] || [ -x "$at/" ] && printf %s "$origin" && exit
done
"""


def binds_for(lines: Sequence[str], username: str) -> list[Mount]:
    """Raises ValueError for mounts that a host cannot give to this user."""
    mounts = [read_mount(line, username) for line in lines]
    for mount in mounts:
        if not mount.origin.startswith("/"):
            raise ValueError(f"The mount of {mount.origin} must name a folder of the host, starting with /.")
        if PurePosixPath("/", mount.target.lstrip("/")).is_relative_to(KIT):
            raise ValueError(f"Nothing can be mounted in {KIT}, which holds the machine's ssh server.")
    check_apart(mounts)
    return mounts


def check_apart(mounts: Sequence[Mount]) -> None:
    """Raises ValueError. It depends on the user too, whose name may be that of a shared folder."""
    for outer, inner in permutations(mounts, 2):
        within, same = _path(inner).is_relative_to(_path(outer)), _path(inner) == _path(outer)
        # A machine could swap the inner folder for a link, and the next one would mount whatever that points to.
        if within and not outer.read_only and (not same or outer.personal != inner.personal):
            raise ValueError(f"{inner.origin} cannot be mounted: machines can change it through {outer.origin}.")


def _path(mount: Mount) -> PurePosixPath:
    return PurePosixPath(re.sub("^/+", "/", mount.origin))


def ready_binds(run: RunCommand, lines: Sequence[str], username: str, engine: str) -> list[Mount]:
    """Makes the user's own folders. A shared one is never made: empty, it would hide a disk that is not mounted."""
    try:
        mounts = binds_for(lines, username)
    except ValueError as error:
        raise Refused(str(error)) from None
    for mount in mounts:
        if mount.personal and (made := run(["mkdir", "-p", mount.origin])).code:
            raise Refused(f"The folder {mount.origin} cannot be made for a mount: {made.cause}.")
        # Root in a Podman container has the rights of whoever runs Podman, and in Docker's those of root.
        if mount.personal and not mount.read_only and engine == "podman" and not _passes(run, "-w", mount.origin):
            raise Refused(f"The folder {mount.origin} cannot be mounted: the user who runs Podman may not write to it.")
    return mounts


def exposure(run: RunCommand, mounts: Sequence[Mount], private_folders: Sequence[str]) -> str:
    """A sentence on the first mount that holds one of these folders, if one does."""
    listing = run(["readlink", "-mz", "--", *(mount.origin for mount in mounts), *private_folders])
    paths = [PurePosixPath(path) for path in output_of(listing, "readlink").split("\0")[:-1]]
    for mount, origin in zip(mounts, paths, strict=False):
        if held := next((path for path in paths[len(mounts) :] if path.is_relative_to(origin)), None):
            return f"Only admins' machines may mount {mount.origin}: {held} holds Nodeyard's keys or others' machines."
    return ""


def mount_obstacle(run: RunCommand, lines: Sequence[str], engine: str, engine_root: str) -> str:
    shared = [mount.origin for mount in map(read_mount, lines) if not mount.personal]
    lacked = shell(run, _LACKED, engine, engine_root, *shared).output if shared else ""
    return lacked and f"lacks the folder {lacked}, until someone makes or opens it there, or an admin removes its mount"


def missing_origins(run: RunCommand, lines: Sequence[str]) -> list[str]:
    mounts = map(read_mount, lines)
    return [mount.origin for mount in mounts if not mount.personal and not _passes(run, "-e", mount.origin)]


def _passes(run: RunCommand, test: str, path: str) -> bool:
    return not shell(run, 'test "$@"', test, path).code
