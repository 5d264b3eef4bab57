"""The templates that a new installation starts with."""

from dashboard.catalog.models import MachineTemplate
from scheduler_core.model.requests.apps import JUPYTER

# The default image and Ubuntu's cloud images have Python, but nothing with which it can install JupyterLab.
_LET_PYTHON_INSTALL = """#!/bin/sh
[ -n "$NODEYARD_MACHINE" ] && exit  # a plain process, which must not change its computer
command -v jupyter-lab || python3 -m pip --version || python3 -c 'import ensurepip' ||
  { apt-get update && apt-get install --yes python3-venv; }
"""
_MACHINES = {"notebook": {"machine": {"apps": [{"name": JUPYTER}], "startup_script": _LET_PYTHON_INSTALL}}}
_STARTERS: dict[str, tuple[str, dict[str, int]]] = {
    "small": ("A shell, a script or a small service.", {"cpus": 1, "memory_gib": 1}),
    "notebook": ("JupyterLab in the browser.", {"cpus": 1, "memory_gib": 2}),
    "medium": ("Development and builds.", {"cpus": 4, "memory_gib": 16}),
    "large": ("Data preparation and heavy builds.", {"cpus": 16, "memory_gib": 64}),
    "gpu-1": ("One GPU of any model, for experiments and inference.", {"gpus": 1, "cpus": 4, "memory_gib": 16}),
    "gpu-2": ("Two GPUs on one node, for fine-tuning.", {"gpus": 2, "cpus": 16, "memory_gib": 64}),
    "gpu-8": ("Eight GPUs on one node, for training.", {"gpus": 8, "cpus": 64, "memory_gib": 256}),
}


def install_starters() -> None:
    """A template that already has a starter's name is left as it is."""
    for name, (description, resources) in _STARTERS.items():
        scheduling = {"max_run_duration": "1d"} | ({"idle_timeout": "4h"} if "gpus" in resources else {})
        request = {"resources": resources, "scheduling": scheduling} | _MACHINES.get(name, {})
        MachineTemplate.objects.get_or_create(
            name__iexact=name, defaults={"name": name, "description": description, "request": request}
        )
