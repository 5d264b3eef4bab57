import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0009_calendar_feed"),
        ("inventory", "0010_holds"),
        ("machines", "0017_watches_as_tasks"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="LimitUse",
            fields=[
                (
                    "machine",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="machines.machine",
                    ),
                ),
                ("simulated", models.BooleanField()),
                ("kind", models.CharField(max_length=6)),
                ("gpus", models.FloatField()),
                ("usd_per_hour", models.FloatField()),
                ("starts_at", models.FloatField(null=True)),
                ("ends_at", models.FloatField(null=True)),
                ("run_s", models.FloatField(null=True)),
                ("first_ran_at", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="QueueState",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=-1)),
                ("chances", models.BigIntegerField(default=-1)),
                ("planned_at", models.FloatField(default=0)),
                ("marks", models.JSONField(default=dict)),
                ("due", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("month", models.DateTimeField()),
                ("simulated", models.BooleanField()),
                ("usd", models.FloatField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="machine",
            name="concerns",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="run",
            name="summed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="machine",
            index=models.Index(
                condition=models.Q(("outlook", ""), _negated=True), fields=["state"], name="machines_with_an_outlook"
            ),
        ),
        migrations.AddIndex(
            model_name="machine",
            index=models.Index(
                condition=models.Q(("undecided", ""), _negated=True), fields=["undecided"], name="undecided_machines"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("summed", False)),
                fields=["project", "simulated", "usd_per_hour", "began_at", "ended_at", "summed"],
                name="runs_not_summed",
            ),
        ),
        migrations.AddField(
            model_name="limituse",
            name="owner",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="limituse",
            name="project",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.project"
            ),
        ),
        migrations.AddField(
            model_name="spend",
            name="owner",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="spend",
            name="project",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.project"
            ),
        ),
        migrations.AddIndex(
            model_name="limituse",
            index=models.Index(
                fields=[
                    "project",
                    "simulated",
                    "kind",
                    "owner",
                    "starts_at",
                    "gpus",
                    "usd_per_hour",
                    "ends_at",
                    "run_s",
                ],
                name="limit_uses_to_sum",
            ),
        ),
        migrations.AddConstraint(
            model_name="spend",
            constraint=models.UniqueConstraint(fields=("project", "month", "owner", "simulated"), name="one_spend"),
        ),
    ]
