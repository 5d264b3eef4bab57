"""Container images made on the spot from this computer's programs."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

from tests.programs import need
from tests.rigs.podman import busybox_layer, packed
from tests.rigs.sshd import sshd_files

IMAGE = "localhost/machine:1"


def _bash_files():
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", need("bash")], text=True))
    return {path: (Path(path).read_bytes(), 0o755) for path in ("/bin/bash", *libraries)}


def archive(name, *layers, command=()):
    """As `docker save` writes one."""
    parts = {f"{hashlib.sha256(layer).hexdigest()}.tar": layer for layer in layers}
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/sbin:/usr/bin:/bin"], "Cmd": list(command)},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{part.removesuffix('.tar')}" for part in parts]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": list(parts)}]
    parts |= {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    return packed({path: (content, 0o644) for path, content in parts.items()})


def machine_image(*, with_sshd=False):
    return archive(IMAGE, busybox_layer(), packed(_bash_files() | (sshd_files() if with_sshd else {})))
