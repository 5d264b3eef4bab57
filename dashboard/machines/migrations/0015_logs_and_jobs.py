"""Logs move from their machines' rows to tables of their own."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def move_logs(apps: Any, schema_editor: Any) -> None:
    logs, chunks = (apps.get_model("machines", name).objects for name in ("Log", "LogChunk"))
    machines = apps.get_model("machines", "Machine").objects.order_by()
    live = machines.filter(state="running", simulated=False).exclude(launch__startup_script="")
    followed = set(live.values_list("id", flat=True))
    for pk, text in machines.values_list("id", "stored_log").iterator(chunk_size=100):
        data = text.encode()
        if data or pk in followed:
            logs.create(machine_id=pk, size=len(data), console=text, following="script" if pk in followed else "")
        if data:
            chunks.create(log_id=pk, end=len(data), program="script", data=data)


class Migration(migrations.Migration):
    dependencies = [
        ("machines", "0014_watches_and_idleness"),
    ]

    operations = [
        migrations.RenameField("machine", "log", "stored_log"),
        migrations.CreateModel(
            name="Log",
            fields=[
                (
                    "machine",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="log",
                        serialize=False,
                        to="machines.machine",
                    ),
                ),
                ("size", models.BigIntegerField(default=0)),
                ("following", models.CharField(blank=True, db_index=True, max_length=10)),
                ("offsets", models.JSONField(default=dict)),
                ("console", models.TextField(blank=True)),
                ("problem", models.TextField(blank=True)),
            ],
        ),
        migrations.AddField(
            model_name="launch",
            name="encrypted_env",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="launch",
            name="job_count",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="machine",
            name="exit_code",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="job_run",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="machine",
            name="job_state",
            field=models.CharField(blank=True, default="", max_length=10),
        ),
        migrations.CreateModel(
            name="LogChunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("end", models.BigIntegerField()),
                ("program", models.CharField(max_length=10)),
                ("data", models.BinaryField()),
                (
                    "log",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="machines.log",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("log", "end"), name="one_chunk_for_each_offset")],
            },
        ),
        migrations.RunPython(move_logs),
        migrations.RemoveField("machine", "stored_log"),
    ]
