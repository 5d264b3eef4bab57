from typing import Any

from django.db import migrations

_SSDS = {"ssd_counts": "16, 24"}
_OVERCOMMIT = {"allows_overcommit": True}
_A100_40, _L4 = "nvidia-tesla-a100", ("nvidia-l4", 8, 24)
# Compute Engine's sole-tenant types: name, CPUs, memory, most machines, other fields, and (GPU, count, memory) choices.
_TYPES: list[tuple[str, int, int, int, dict[str, Any], list[tuple[str, int, int]]]] = [
    ("n1-node-96-624", 96, 624, 96, _SSDS | _OVERCOMMIT | {"gpus_optional": True},
     [("nvidia-tesla-t4", 4, 16), ("nvidia-tesla-p4", 4, 8), ("nvidia-tesla-v100", 8, 16)]),
    ("n2-node-80-640", 80, 640, 80, _SSDS | _OVERCOMMIT, []),
    ("n2-node-128-864", 128, 864, 128, _SSDS | _OVERCOMMIT, []),
    ("n2d-node-224-896", 224, 896, 108, _SSDS | _OVERCOMMIT, []),
    ("n2d-node-224-1792", 224, 1792, 112, _SSDS | _OVERCOMMIT, []),
    ("n4-node-224-1372", 224, 1372, 90, _OVERCOMMIT, []),
    ("c2-node-60-240", 60, 240, 15, {}, []),
    ("c3-node-176-352", 176, 352, 44, {}, []),
    ("c3-node-176-704", 176, 704, 44, {}, []),
    ("c3-node-176-1408", 176, 1408, 44, {}, []),
    ("c3-node-176-704-lssd", 176, 704, 40, {"disk_gib": 12000}, []),
    ("c3d-node-360-1440", 360, 1440, 40, {}, []),
    ("c4-node-192-720", 192, 720, 26, {}, []),
    ("m1-node-96-1433", 96, 1433, 1, {}, []),
    ("m1-node-160-3844", 160, 3844, 4, {}, []),
    ("m2-node-416-11776", 416, 11776, 2, {}, []),
    ("m3-node-128-1952", 128, 1952, 2, {}, []),
    ("g2-node-96-384", 96, 384, 8, _SSDS, [_L4]),
    ("g2-node-96-432", 96, 432, 8, _SSDS, [_L4]),
    ("g4-node-384-1440", 384, 1440, 64, _SSDS, [("nvidia-rtx-pro-6000", 8, 96)]),
    ("a2-highgpu-node-96-680", 96, 680, 8, {}, [(_A100_40, 8, 40)]),
    ("a2-megagpu-node-96-1360", 96, 1360, 1, {}, [(_A100_40, 16, 40)]),
    ("a2-ultragpu-node-96-1360-lssd", 96, 1360, 1, {"disk_gib": 3000}, [("nvidia-a100-80gb", 8, 80)]),
    ("a3-highgpu-node-208-1872-lssd", 208, 1872, 8, {"disk_gib": 6000}, [("nvidia-h100-80gb", 8, 80)]),
    ("a3-megagpu-node-208-1872-lssd", 208, 1872, 1, {"disk_gib": 6000}, [("nvidia-h100-mega-80gb", 8, 80)]),
]  # fmt: skip


def seed(apps: Any, schema_editor: Any) -> None:
    for name, cpus, memory_gib, max_machines, others, gpu_sets in _TYPES:
        node_type = apps.get_model("catalog", "NodeType").objects.create(
            name=name,
            cpus=cpus,
            memory_gib=memory_gib,
            max_machines=max_machines,
            **{"allows_overcommit": False} | others,
        )
        for model, count, gpu_memory_gib in gpu_sets:
            node_type.gpu_sets.create(model=model, count=count, memory_gib=gpu_memory_gib)


class Migration(migrations.Migration):
    dependencies = [("catalog", "0003_node_templates_and_groups")]
    operations = [migrations.RunPython(seed, migrations.RunPython.noop)]
