"""The files through which the agent is told what to do, and tells what it did."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

LOG_LIMIT_BYTES = 64 * 1024
SPEC = "spec.json"
KEYS = "keys.json"  # the public keys that Nodeyard lets in
LOG = "log"
NOTICE = "notice"  # exists from the warning that the machine is about to end until that is withdrawn, or its next start
NOTICE_WITHDRAWN = "The notice is withdrawn, and this machine runs on."
SCRIPT_STATUS = "script-status"  # missing before the first start; then RUNNING, INTERRUPTED or an exit code
RUNNING = "running"
INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class Spec:
    address: str
    port: int
    login: str
    home: str
    host_key: str
    startup_script: str
    environment: dict[str, str]  # all that logins and the script get: the agent's own is never passed on
    in_container: bool

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Spec":
        return cls(**json.loads((folder / SPEC).read_bytes()))


def write_whole(path: Path, text: str) -> None:
    """Neither a reader nor a power cut ever meets half a file."""
    draft = path.with_name(f"{path.name}.new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - LOG_LIMIT_BYTES))
            return file.read(LOG_LIMIT_BYTES).decode(errors="replace")
    except FileNotFoundError:
        return ""
