from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("inventory", "0010_holds")]

    operations = [migrations.AddField(model_name="source", name="column_choices", field=models.JSONField(default=dict))]
