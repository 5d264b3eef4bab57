"""Reports on the start-up script, in the form that `guest.read_output` takes.

A container runs this file's text, since its own agent may be an earlier release's. So it imports no module of ours.
"""

import binascii
import io
import sys
from pathlib import Path


def report(folder: str, offset: int, most_bytes: int) -> str:
    """The status is read first, so that a finished script's log is complete."""
    with _open(Path(folder, "script-status")) as file:
        status = file.read(20).decode(errors="replace") or "unstarted"
    with _open(Path(folder, "log")) as file:
        size = file.seek(0, io.SEEK_END)
        start = file.seek(offset if offset <= size else 0)
        data = binascii.b2a_base64(file.read(min(most_bytes, size - start))).decode()
    return f"nodeyard-output {status} {start} {size}\n{data}nodeyard-end\n"


def _open(path: Path) -> io.BufferedIOBase:
    return path.open("rb") if path.is_file() else io.BytesIO()


if __name__ == "__main__":
    print(report(sys.argv[1], *map(int, sys.argv[2:])))
