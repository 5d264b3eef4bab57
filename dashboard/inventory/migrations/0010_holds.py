import uuid
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def keep_only_machines(apps: Any, editor: Any) -> None:
    """The first plan keeps capacity again for the waiting machines that had earmarks."""
    claims = apps.get_model("inventory", "Claim").objects
    claims.filter(hold="earmarked").delete()
    claims.filter(hold="reserved").update(reserved=True)


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0009_attempts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=12)),
                ("starts_at", models.FloatField(null=True)),
                ("ends_at", models.FloatField(null=True)),
                ("owner", models.CharField(blank=True, max_length=150)),
                ("name", models.TextField(blank=True)),
                ("cpus", models.FloatField(default=0)),
                ("memory_gib", models.FloatField(default=0)),
                ("disk_gib", models.FloatField(default=0)),
                ("gpus", models.FloatField(default=0)),
                ("cards", models.JSONField(default=list)),
                ("group", models.TextField(blank=True)),
                ("spot", models.BooleanField(default=False)),
                ("keeps_disk", models.BooleanField(default=False)),
                ("since", models.FloatField(default=0)),
                ("due_at", models.FloatField(db_index=True, null=True)),
            ],
        ),
        migrations.AddField(
            model_name="claim",
            name="notice_s",
            field=models.FloatField(default=30),
        ),
        migrations.AddField(
            model_name="claim",
            name="reserved",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(keep_only_machines),
        migrations.RemoveField(
            model_name="claim",
            name="hold",
        ),
        migrations.AddIndex(
            model_name="node",
            index=models.Index(condition=models.Q(("draining", True)), fields=["id"], name="draining_nodes"),
        ),
        migrations.AddField(
            model_name="hold",
            name="node",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="holds",
                to="inventory.node",
            ),
        ),
    ]
