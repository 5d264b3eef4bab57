"""Docker and Podman as shell scripts that pass a trial, with reports and errors in their real shape."""

import json

from tests.scheduler_core.providers.gpu_tools import printing

SEEN = {"memory_bytes": "536870912", "cpu_microseconds": "90000", "threads": "max", "has_gpu": True}
NO_SUBORDINATE_IDS = (
    "Error: writing blob: adding layer with blob: potentially insufficient UIDs or GIDs available in user namespace "
    "(requested 42:42 for /empty): Check /etc/subuid and /etc/subgid: lchown /empty: invalid argument"
)
OLD_DRIVER = """docker: Error response from daemon: OCI runtime create failed: error running prestart hook #0: exit status 1
nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8, please update your driver to a newer version
Error: failed to start containers: trial"""  # noqa: E501


def podman_info(version="4.9.3", *, rootless=True, session=True, subordinate_ids=True, selinux=False):
    ranges = [{"container_id": 0, "host_id": 1000, "size": 1}]
    ranges += [{"container_id": 1, "host_id": 100000, "size": 65536}] if subordinate_ids else []
    return {
        "host": {
            "cgroupManager": "systemd" if session else "cgroupfs",
            "idMappings": dict.fromkeys(("gidmap", "uidmap"), ranges if rootless else None),
            "security": {"rootless": rootless, "selinuxEnabled": selinux},
        },
        "store": {
            "graphRoot": "/tmp",
            "runRoot": "/run/user/1000/containers" if session else "/tmp/containers-user-1000/containers",
        },
        "version": {"Version": version},
    }


def docker_info(**changes):
    return {
        "ServerVersion": "29.1.3",
        "DockerRootDir": "/big/docker",
        "DriverStatus": [["Backing Filesystem", "extfs"]],
        "SecurityOptions": ["name=seccomp,profile=builtin", "name=cgroupns"],
        "Containerd": {"Address": "/run/containerd/containerd.sock"},
    } | changes


def failing(text):
    return f"{{ {printing(text)} >&2; exit 125; }}"


def engine_script(info, first=""):
    """`first` sees each command before the rest does. The last `create` is in $made."""
    return f"""file=$HOME/made; made=$(cat "$file" 2> /dev/null)
{first}
case $1 in
info) {printing(json.dumps(info))} ;;
import) cat > /dev/null ;;
create) echo "$*" > "$file" ;;
start) {printing(json.dumps(SEEN))} ;;
container | image) echo 'Error: no such container' >&2; exit 1 ;;
esac"""
