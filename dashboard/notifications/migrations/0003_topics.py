from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("notifications", "0002_mentions"),
    ]

    operations = [
        migrations.AddField(
            model_name="notification",
            name="topic",
            field=models.CharField(
                choices=[
                    ("ready", "A machine is ready after waiting"),
                    ("ending", "A machine is about to end"),
                    ("ended", "A machine or a job has ended"),
                    ("problem", "A machine fails, is interrupted or needs attention"),
                    ("people", "Someone acts on my machine, or lets me into theirs"),
                    ("budget", "A project's budget is nearly spent"),
                    ("fleet", "A node, a GPU or a source has trouble"),
                ],
                default="problem",
                max_length=10,
            ),
        ),
    ]
