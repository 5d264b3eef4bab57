from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_link_audit_entries"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="unmailed_topics",
            field=models.JSONField(blank=True, default=list),
        ),
    ]
