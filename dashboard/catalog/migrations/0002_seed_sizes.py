from typing import Any

from django.db import migrations

_FIELDS = ("name", "cpus", "memory_gib", "gpus", "gpu_model", "aws_type", "gcp_type", "azure_type")
_SIZES = [
    ("s", 1, 1, 0, "", "t3.small", "e2-small", "Standard_B2ls_v2"),
    ("m", 8, 32, 0, "", "m7i.2xlarge", "n2-standard-8", "Standard_D8s_v5"),
    ("l", 32, 128, 0, "", "m7i.8xlarge", "n2-standard-32", "Standard_D32s_v5"),
    ("xl", 64, 256, 0, "", "m7i.16xlarge", "n2-standard-64", "Standard_D64s_v5"),
    ("m+t4", 4, 16, 1, "T4", "g4dn.xlarge", "n1-highmem-4+nvidia-tesla-t4*1", "Standard_NC4as_T4_v3"),
    ("l+t4", 48, 192, 4, "T4", "g4dn.12xlarge", "n1-standard-64+nvidia-tesla-t4*4", "Standard_NC64as_T4_v3"),
    ("m+l4", 4, 16, 1, "L4", "g6.xlarge", "g2-standard-4", ""),
    ("l+l4", 48, 192, 4, "L4", "g6.12xlarge", "g2-standard-48", ""),
    ("xl+l4", 96, 384, 8, "L4", "g6.48xlarge", "g2-standard-96", ""),
    ("xl+a100", 96, 680, 8, "A100", "p4d.24xlarge", "a2-highgpu-8g", "Standard_ND96asr_v4"),
    ("xl+h100", 96, 1024, 8, "H100", "p5.48xlarge", "a3-highgpu-8g", "Standard_ND96isr_H100_v5"),
]


def seed(apps: Any, schema_editor: Any) -> None:
    size = apps.get_model("catalog", "Size")
    size.objects.bulk_create(size(**dict(zip(_FIELDS, row, strict=True))) for row in _SIZES)


class Migration(migrations.Migration):
    dependencies = [("catalog", "0001_initial")]
    operations = [migrations.RunPython(seed, migrations.RunPython.noop)]
