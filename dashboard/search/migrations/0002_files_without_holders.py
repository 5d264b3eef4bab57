from typing import Any

from django.db import migrations


def mark_files_without_workloads(apps: Any, schema_editor: Any) -> None:
    for source in apps.get_model("inventory", "Source")._base_manager.filter(kind="file", simulated=False):
        if not source.readings.filter(data__contains='"workloads":[').exists():
            source.declared_traits |= {"reports_holders": False}
            source.save(update_fields=["declared_traits"])


class Migration(migrations.Migration):
    dependencies = [("search", "0001_initial"), ("inventory", "0010_holds")]

    operations = [migrations.RunPython(mark_files_without_workloads, migrations.RunPython.noop)]
