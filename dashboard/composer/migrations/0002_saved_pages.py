from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("composer", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="savedquery",
            name="page",
            field=models.JSONField(null=True),
        ),
    ]
