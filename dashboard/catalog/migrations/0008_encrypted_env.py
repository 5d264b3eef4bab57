from django.db import migrations

import dashboard.catalog.fields


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0007_provider_node_groups"),
    ]

    operations = [
        migrations.AlterField(
            model_name="machinetemplate",
            name="request",
            field=dashboard.catalog.fields.RequestField(blank=True, default=dict),
        ),
    ]
