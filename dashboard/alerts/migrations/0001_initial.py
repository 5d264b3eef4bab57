import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.DateTimeField(db_index=True, editable=False, null=True)),
                ("lease_until", models.DateTimeField(db_index=True, editable=False, null=True)),
                ("epoch", models.BigIntegerField(default=0, editable=False)),
                ("name", models.TextField(unique=True)),
                ("encrypted_address", models.TextField()),
                ("scheme", models.TextField()),
                ("topics", models.JSONField()),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.TextField()),
                ("text", models.TextField()),
                ("path", models.TextField()),
                ("is_recovery", models.BooleanField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("failures", models.PositiveSmallIntegerField(default=0)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="alerts.channel"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("node", "A node is down, or back"),
                            ("gpu", "A GPU is down, or back"),
                            ("source", "A source cannot be read, or can again"),
                            ("orphan", "An orphan is found"),
                            ("budget", "A budget is nearly or wholly spent"),
                            ("wait", "A launch has waited for an hour"),
                        ],
                        max_length=10,
                    ),
                ),
                ("key", models.TextField()),
                ("name", models.TextField()),
                ("cause", models.TextField()),
                ("path", models.TextField()),
                ("began_at", models.DateTimeField()),
                ("is_told", models.BooleanField(default=False)),
                ("over_since", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("topic", "key"), name="one_incident_per_key")],
            },
        ),
    ]
