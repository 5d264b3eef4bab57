from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("machines", "0012_key_visit"),
    ]

    operations = [
        migrations.RemoveField(model_name="machine", name="guest_warned"),
        migrations.AddField(model_name="machine", name="notice_visit", field=models.JSONField(default=dict)),
    ]
