"""A machine's first process: it runs the start-up script, keeps the ssh server up and adopts orphans."""

import contextlib
import ctypes.util
import os
import signal
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path

from .keys import Keys
from .pulse import Work, show_pulse
from .state import INTERRUPTED, LOG, NOTICE, RUNNING, SCRIPT_STATUS, Spec, tail, write_whole

PR_SET_CHILD_SUBREAPER = 36
PROFILE = Path("/etc/profile")
KEEP_PATH = b"""
# Added by Nodeyard: a login shell keeps the image's PATH.
case :$PATH: in *:"${NODEYARD_IMAGE_PATH-}":*) ;; *) PATH=${NODEYARD_IMAGE_PATH:+$NODEYARD_IMAGE_PATH:}$PATH ;; esac
"""


def supervise(folder: Path) -> int:
    """Returns only when the ssh server cannot run."""
    spec = Spec.load(folder)
    (folder / NOTICE).unlink(missing_ok=True)
    _start_afresh(Path(spec.home))
    Work.begin(folder)
    if spec.in_container:
        _keep_path_in_login_shells()
        show_pulse(folder, Path(spec.home))
    Keys(folder, Path(spec.home)).refresh()  # before the script, so that the keys which it adds count
    listener = socket.create_server((spec.address, spec.port), family=address_family(spec.address), backlog=128)
    script = _start_script(folder, spec)
    server_pid = _fork_server(folder, spec, listener)
    while True:
        pid, status = os.wait()
        code = os.waitstatus_to_exitcode(status)
        if script and pid == script.pid:
            script.returncode = code if code >= 0 else 128 - code
            write_whole(folder / SCRIPT_STATUS, str(script.returncode))
            script = None
        elif pid == server_pid:
            if code >= 0:
                return 1
            time.sleep(1)  # killed, by a user or for want of memory: that must not lock everyone out
            server_pid = _fork_server(folder, spec, listener)


def address_family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _start_afresh(home: Path) -> None:
    """Undo what our launcher's way of starting left behind, since every login would inherit it."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, _shut_down)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.umask(0o022)
    home.mkdir(parents=True, exist_ok=True)
    os.chdir(home)
    if sys.platform == "linux":
        # Programs that detach themselves stay our descendants, so that a delete finds them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _keep_path_in_login_shells() -> None:
    """Most profiles replace it, and not all read /etc/profile.d. tmux starts login shells by itself."""
    with contextlib.suppress(OSError):
        if PROFILE.is_file() and KEEP_PATH not in PROFILE.read_bytes():
            with PROFILE.open("ab") as profile:
                profile.write(KEEP_PATH)


def _shut_down(_number: int, _frame: object) -> None:
    """Outlast every descendant, so that none is orphaned out of sight while it saves its work."""
    if os.getpid() == 1:  # in a container only the first process is told to stop
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGTERM)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def _start_script(folder: Path, spec: Spec) -> subprocess.Popen[bytes] | None:
    status = folder / SCRIPT_STATUS
    if tail(status) == RUNNING:
        write_whole(status, INTERRUPTED)
    if status.exists() or not spec.startup_script.strip():
        return None
    path = folder / "startup-script"
    write_whole(path, spec.startup_script)
    write_whole(status, RUNNING)
    # Reading the #! line here, as the kernel would, also works on a disk mounted noexec.
    first_line = spec.startup_script.partition("\n")[0]
    interpreter = (first_line.startswith("#!") and first_line[2:].strip().split(maxsplit=1)) or ["/bin/sh"]
    with (folder / LOG).open("ab") as log:
        try:
            return subprocess.Popen(
                [*interpreter, path],
                env=spec.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            log.write(f"The start-up script cannot run with {interpreter[0]}: {error.strerror}.\n".encode())
            write_whole(status, "127")
            return None


def _fork_server(folder: Path, spec: Spec, listener: socket.socket) -> int:
    if pid := os.fork():
        return pid
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # asyncssh would run compilers and linkers to find libraries for algorithms that no client insists on.
        ctypes.util.find_library = lambda name: None
        from .server import serve  # only this process pays for loading asyncssh

        serve(spec, listener, folder)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
