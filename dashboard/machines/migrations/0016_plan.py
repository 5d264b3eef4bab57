from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("machines", "0015_logs_and_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="launch",
            name="together",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="doubt",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="machine",
            name="place_in_line",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="planned_end",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="promised_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="machine",
            name="starts_at",
            field=models.DateTimeField(null=True),
        ),
    ]
