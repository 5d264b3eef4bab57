from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_unmailed_topics"),
    ]

    operations = [
        migrations.AddField(
            model_name="project",
            name="max_booked_gpu_hours",
            field=models.FloatField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="project",
            name="max_booking_ahead_seconds",
            field=models.FloatField(blank=True, null=True),
        ),
    ]
