"""What a container really got, seen from inside: an engine may accept a limit and then ignore it."""

import json
import os
from importlib import import_module
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, NVIDIA under WSL, AMD


def describe_container() -> str:
    import_module(".server", __package__)  # the ssh server has to load here too
    return json.dumps(
        {
            "memory_bytes": _limit("memory.max", "memory/memory.limit_in_bytes"),
            "cpu_microseconds": _limit("cpu.max", "cpu/cpu.cfs_quota_us"),
            "threads": _limit("pids.max", "pids/pids.max"),
            "has_gpu": any(os.access(device, os.R_OK | os.W_OK) for device in GPU_DEVICES),
        }
    )


def _limit(*names: str) -> str:
    """The first figure in whichever file exists: cgroup v2 and v1 name them differently."""
    return next(((CGROUP / name).read_text().split()[0] for name in names if (CGROUP / name).exists()), "")
