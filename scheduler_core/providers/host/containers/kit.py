"""The agent, packed with the Python that runs this server and that Python's libraries and loader.

Mounted in a container, it needs nothing of the image: no sshd, no package manager, not even a C library.
"""

import functools
import hashlib
import io
import json
import mmap
import re
import subprocess
import sys
import tarfile
import tempfile
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from scheduler_core.providers.host.commands import last_line
from scheduler_core.providers.host.launch import agent_environment
from scheduler_core.providers.protocol import ProviderError

KIT = "/.nodeyard"
STATE = f"{KIT}/state"
# The kit is seen at both, where containers of earlier releases have its parts, so one command runs the agent in all.
KIT_FOLDERS = (f"{KIT}/bin", f"{KIT}/lib")
# Its name has no "python" in it, so that a user's `pkill -f python` spares it.
PYTHON = (f"{KIT}/lib/loader", "--library-path", f"{KIT}/lib", f"{KIT}/bin/nodeyard", "-B", "-X", "utf8")
AGENT = (*PYTHON, "-m", "agent")
# An image's values of these could keep the agent from loading. Logins still get the image's.
AGENT_ENVIRONMENT = {"LD_PRELOAD": "", "LD_AUDIT": "", "OPENSSL_CONF": "/dev/null"}
# The C library opens these by itself, so ldd does not list them.
LATE_LIBRARIES = ("libgcc_s.so.1", "libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2")
LDD_LINE = re.compile(r"^\s+(?:(\S+) => )?(/.*) \(0x", re.MULTILINE)
LISTING_SECONDS = 300  # it runs aside, in a trial or a change
END_MARKER_BYTES = 2 * tarfile.BLOCKSIZE

_packing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Kit:
    files: Mapping[str, Path]  # by their names in its folder
    digest: str


def packed_kit() -> memoryview:
    """A tar file to unpack in the kit's folder."""
    with _packing:
        return _packed_kit()


@functools.cache
def _packed_kit() -> memoryview:
    """Mapped from a file, so that it takes no memory between uploads."""
    with tempfile.TemporaryFile() as file:
        # A ._pth file makes Python ignore the image's PYTHON* variables and its own site-packages.
        file.write(pack({"nodeyard._pth": "modules\n"}, own_kit().files.items()))
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def pack(texts: Mapping[str, str], kit_files: Iterable[tuple[str, Path]] = ()) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, path in kit_files:
            # The time of a source file tells Python that its bytecode is still good.
            _add(tar, name, path.read_bytes(), 0o755, int(path.stat().st_mtime))
        for name, text in texts.items():
            _add(tar, name, text.encode(), 0o600, 0)
        size = packed.tell() + END_MARKER_BYTES
    # Podman stops reading at the end marker, and fails with a broken pipe if it is still passing on the padding.
    packed.truncate(size)
    return packed.getvalue()


def _add(tar: tarfile.TarFile, path: str, content: bytes, mode: int, mtime: int) -> None:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.size, entry.mode, entry.mtime = len(content), mode, mtime
    tar.addfile(entry, io.BytesIO(content))


@functools.cache
def own_kit() -> Kit:
    if sys.platform != "linux":
        raise ProviderError("Containers need Nodeyard itself to run on Linux.")
    listing = _output([sys.executable, "-P", "-S", "-m", "agent.manifest"])
    files = {f"modules/{name}": Path(path) for name, path in json.loads(listing).items()}
    python = Path(sys.executable).resolve()
    binaries = [python, *(path for path in files.values() if path.suffix == ".so")]
    files = {"nodeyard": python, **files, **_libraries(binaries)}
    versions = sorted((name, (found := path.stat()).st_size, found.st_mtime_ns) for name, path in files.items())
    return Kit(files, hashlib.sha256(repr(versions).encode()).hexdigest()[:16])


def _libraries(binaries: list[Path]) -> dict[str, Path]:
    found = {}
    for soname, location in LDD_LINE.findall(_output(["ldd", *map(str, binaries)], check=False)):
        path = Path(location)
        is_loader = re.match(r"ld(64)?[-.]", path.name)
        found["loader" if is_loader else Path(soname).name or path.name] = path
    if "loader" not in found:
        raise ProviderError(f"ldd cannot list the libraries of {binaries[0]}.")
    beside = found.get("libc.so.6", found["loader"]).parent
    return {name: beside / name for name in LATE_LIBRARIES if (beside / name).exists()} | found


def _output(argv: list[str], check: bool = True) -> str:
    try:
        done = subprocess.run(argv, env=agent_environment(), capture_output=True, text=True, timeout=LISTING_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProviderError(f"The ssh server for containers cannot be packed: {error}.") from error
    if check and done.returncode:
        raise ProviderError(f"The ssh server for containers cannot be packed: {last_line(done.stderr)}.")
    return done.stdout
