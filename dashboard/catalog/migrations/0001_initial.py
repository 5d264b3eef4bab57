import django.core.validators
import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Size",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="What a request gives as its instance type, such as m or m+t4.",
                        max_length=63,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z][a-z0-9_.-]*(\\+[a-z0-9_.-]+)?\\Z",
                                "Use lower-case letters and digits, and + before a GPU, such as m or m+t4.",
                            )
                        ],
                    ),
                ),
                (
                    "cpus",
                    models.FloatField(
                        validators=[
                            django.core.validators.MinValueValidator(0.001),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="CPUs",
                    ),
                ),
                (
                    "memory_gib",
                    models.FloatField(
                        validators=[
                            django.core.validators.MinValueValidator(0.001),
                            django.core.validators.MaxValueValidator(10000000),
                        ],
                        verbose_name="memory (GiB)",
                    ),
                ),
                (
                    "gpus",
                    models.PositiveSmallIntegerField(
                        default=0, validators=[django.core.validators.MaxValueValidator(1024)], verbose_name="GPUs"
                    ),
                ),
                (
                    "gpu_model",
                    models.CharField(
                        blank=True,
                        help_text="Such as T4. Empty for any model.",
                        max_length=63,
                        verbose_name="GPU model",
                    ),
                ),
                ("aws_type", models.CharField(blank=True, max_length=100, verbose_name="AWS type")),
                ("gcp_type", models.CharField(blank=True, max_length=100, verbose_name="Google Cloud type")),
                ("azure_type", models.CharField(blank=True, max_length=100, verbose_name="Azure type")),
            ],
            options={
                "ordering": ["gpus", "cpus", "memory_gib", "name"],
            },
        ),
        migrations.CreateModel(
            name="MachineTemplate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=63,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9][A-Za-z0-9_.+-]*\\Z",
                                "Use letters, digits and the signs - _ . + only, starting with a letter or digit.",
                            )
                        ],
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=500)),
                ("request", models.JSONField(blank=True, default=dict)),
                ("locked", models.JSONField(blank=True, default=list)),
                ("gpus", models.FloatField(default=0, editable=False)),
                ("cpus", models.FloatField(default=0, editable=False)),
                ("memory_gib", models.FloatField(default=0, editable=False)),
            ],
            options={
                "ordering": ["gpus", "cpus", "memory_gib", "name"],
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("name"),
                        name="template_name_in_any_case",
                        violation_error_message="That name is taken.",
                    )
                ],
            },
        ),
    ]
