from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0007_booking_caps"),
    ]

    operations = [
        migrations.AddField(
            model_name="project",
            name="max_idle_seconds",
            field=models.FloatField(blank=True, null=True),
        ),
    ]
