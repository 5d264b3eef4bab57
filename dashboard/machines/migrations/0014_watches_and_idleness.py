import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0009_attempts"),
        ("machines", "0013_notice_visit"),
    ]

    operations = [
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="inventory.source",
                    ),
                ),
                ("holder", models.UUIDField()),
                ("renewed_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="machine",
            name="idle_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="idle_warned_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="worked_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="spared_until",
            field=models.DateTimeField(db_index=True, null=True),
        ),
    ]
