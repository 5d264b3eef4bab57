"""A machine's folder in the login's home on its host. Paths are relative to that home."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scheduler_core.providers.host.agent.state import LOG_LIMIT_BYTES
from scheduler_core.providers.host.commands import CommandResult, output_of, shell
from scheduler_core.providers.host.folder import (
    ATTEMPT_ID,
    CHANGE_SECONDS,
    LOCK_WAIT_SECONDS,
    PULL_EXIT,
    PULL_LOG,
    Folder,
)
from scheduler_core.providers.protocol import ProviderError, Refused
from scheduler_core.providers.ssh.commands import RemoteRun

LOCK_FILE = ".lock"
# After a reboot a process id may be another's, so the process must also have this word in its command line.
_LIVES = r"""
lives() { case $(tr '\0' ' ' < "/proc/$1/cmdline") in *"$2"*) ;; *) false ;; esac; } 2> /dev/null
pulling() { [ -f "$1/pull.pid" ] && read -r pid < "$1/pull.pid" && lives "$pid" "$1"; }
"""
# flock is not in coreutils. A link is made whole or not at all, and names its holder. Where none can be made, as on a
# full disk, nobody else has one either, and a machine must still be able to stop and go.
LOCK = rf"""{_LIVES}
lock=$1 tenths=$2 failures=0
until ln -s "$$" "$lock" 2> /dev/null; do
    [ -d "${{lock%/*}}" ] || {{ echo gone; exit; }}
    if ! holder=$(readlink "$lock"); then [ $((failures += 1)) -lt 5 ] || break
    elif [ $((tenths -= 1)) -lt 0 ]; then echo busy; exit
    elif lives "$holder" "$lock"; then sleep 0.1
    elif [ "$(readlink "$lock")" = "$holder" ]; then rm -f "$lock"
    fi
done
trap '[ "$(readlink "$lock")" != "$$" ] || rm -f "$lock"' EXIT
trap exit HUP PIPE TERM
echo ours; read -r _
"""
# Pairs of fields: a folder's name with a slash and whether it is locked or pulls, then each file's name and text. A
# pull that has ended wrote its exit code before, so the files are read second.
READ = rf"""{_LIVES}
for folder in "$1"/$2; do
    [ -d "$folder" ] || continue
    printf '%s/\0' "${{folder##*/}}"
    [ -h "$folder/{LOCK_FILE}" ] && lives "$(readlink "$folder/{LOCK_FILE}")" "$folder/{LOCK_FILE}" && printf locked,
    pulling "$folder" && printf pulling
    printf '\0'
    for file in "$folder"/*; do
        [ -f "$file" ] || continue
        printf '%s\0' "${{file##*/}}"
        [ ! -s "$file" ] || tail -c {LOG_LIMIT_BYTES} "$file" | tr -d '\0'
        printf '\0'
    done
done
"""
MAKE = 'umask 077; mkdir -p "$1"'
WRITE = 'umask 077; cat > "$1.new" && sync "$1.new" && mv -f "$1.new" "$1"'
# Half a download is in TMPDIR, and so goes with the machine.
START_PULL = f"""
folder=$1; shift; cd "$folder" && : > {PULL_LOG} || exit
TMPDIR=$PWD nohup /bin/sh -c '"$@"; echo $? > {PULL_EXIT}' "$folder" "$@" >> {PULL_LOG} 2>&1 < /dev/null &
echo $! > pull.pid
"""
END_PULL = f"""{_LIVES}
pulling "$1" && read -r _ _ _ _ group _ < "/proc/$pid/stat" || exit 0
kill -s TERM -- "-$group"; sleep 0.5; kill -s KILL -- "-$group"
! pulling "$1"
"""


@dataclass(frozen=True, slots=True)
class Contents:
    files: dict[str, str]
    pulling: bool
    locked: bool


def make_folder(run: RemoteRun, path: str) -> None:
    _written(shell(run, MAKE, path))


@contextlib.contextmanager
def locked(run: RemoteRun, lock: str, wait_seconds: float, held_seconds: float = 0) -> Iterator[bool]:
    with run.holding(["/bin/sh", "-c", LOCK, "sh", lock, str(round(wait_seconds * 10))], held_seconds) as answer:
        yield answer == "ours"


def read_folders(run: RemoteRun, root: str, pattern: str) -> dict[str, Contents]:
    fields = output_of(shell(run, READ, root, pattern), "Reading the machines' folders").split("\0")
    found: dict[str, Contents] = {}
    for name, text in zip(fields[:-1:2], fields[1::2], strict=True):
        if name.endswith("/"):
            contents = found[name[:-1]] = Contents({}, pulling="pulling" in text, locked="locked" in text)
        else:
            contents.files[name] = text
    return {name: contents for name, contents in found.items() if ATTEMPT_ID.fullmatch(name)}


def _written(result: CommandResult) -> None:
    if result.code:
        raise Refused(f"Nodeyard cannot write to its folder in the login's home: {result.cause}.")


class RemoteFolder(Folder):
    """Every command is a round trip, so the folder is read whole, and again only when it may have changed."""

    def __init__(self, run: RemoteRun, root: str, attempt_id: str, contents: Contents | None = None) -> None:
        super().__init__(root, attempt_id)
        self._run = run
        self._root = root
        self._contents = contents
        self._is_read = contents is not None

    def _seen(self) -> Contents | None:
        if not self._is_read:
            self._contents, self._is_read = read_folders(self._run, self._root, self.id).get(self.id), True
        return self._contents

    def exists(self) -> bool:
        return self._seen() is not None

    def make(self) -> None:
        self._is_read = False
        make_folder(self._run, self.place)

    def remove(self) -> None:
        self._is_read = False
        if (result := self._run(["rm", "-rf", self.place])).code:
            raise ProviderError(f"The machine's folder cannot be removed: {result.cause}.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[bool]:
        with locked(self._run, f"{self.place}/{LOCK_FILE}", LOCK_WAIT_SECONDS, CHANGE_SECONDS) as ours:
            self._is_read = False
            yield ours

    def is_locked(self) -> bool:
        return bool((seen := self._seen()) and seen.locked)

    def read(self, name: str) -> str | None:
        return seen.files.get(name) if (seen := self._seen()) else None

    def write(self, name: str, text: str) -> None:
        _written(shell(self._run, WRITE, f"{self.place}/{name}", stdin=text.encode()))
        if self._contents:
            self._contents.files[name] = text

    def unlink(self, name: str) -> None:
        if (seen := self._seen()) and name in seen.files:
            output_of(self._run(["rm", "-f", f"{self.place}/{name}"]), "rm")
            del seen.files[name]

    def start_pull(self, argv: Sequence[str]) -> None:
        self._is_read = False
        _written(shell(self._run, START_PULL, self.place, *argv))

    def is_pulling(self) -> bool:
        return bool((seen := self._seen()) and seen.pulling)

    def end_pull(self) -> bool:
        if not self.is_pulling():
            return True
        self._is_read = False
        return not shell(self._run, END_PULL, self.place).code
