from datetime import datetime
from typing import Any

from django.db import migrations


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def _columns(machine: Any) -> dict[str, Any] | None:
    scheduling, price, ends_at = machine.scheduling, machine.usd_per_hour or 0, _seconds(machine.expires_at)
    has_fixed_limit = scheduling.get("preemptible") and scheduling.get("provisioning_model") != "SPOT"
    run_s = 24 * 3600 if has_fixed_limit else scheduling.get("max_run_duration") or None
    if machine.holding in ("all", "reserved"):
        if not price or machine.state in ("stopping", "deleting"):
            return {"kind": "held", "ends_at": ends_at or _seconds(machine.planned_end)}
        return {"kind": "held", "usd_per_hour": price, "ends_at": ends_at, "run_s": None if ends_at else run_s}
    if machine.state != "waiting":
        return None
    if machine.starts_at and not machine.has_run:
        return {"kind": "booked", "usd_per_hour": price, "starts_at": _seconds(machine.starts_at), "ends_at": ends_at}
    if not machine.launch.together:
        return None
    if machine.expected_at is None or scheduling.get("preemptible"):
        return {"kind": "queued"}
    times = {"starts_at": _seconds(machine.expected_at), "first_ran_at": _seconds(machine.first_ran_at)}
    return {"kind": "queued", "ends_at": ends_at, "run_s": run_s, **times}


def add_limit_uses(apps: Any, schema_editor: Any) -> None:
    machines, uses = apps.get_model("machines", "Machine").objects, apps.get_model("machines", "LimitUse")
    counting = machines.filter(state__in=["waiting", "starting", "running", "stopping", "deleting"])
    rows = [
        uses(
            machine_id=machine.pk,
            project_id=machine.launch.project_id,
            owner_id=machine.launch.owner_id,
            simulated=machine.simulated,
            gpus=machine.resources.get("gpus", 0),
            **{"usd_per_hour": 0} | columns,
        )
        for machine in counting.select_related("launch").iterator()
        if (columns := _columns(machine))
    ]
    uses.objects.bulk_create(rows, batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("machines", "0018_sums_and_concerns")]

    operations = [migrations.RunPython(add_limit_uses, migrations.RunPython.noop)]
