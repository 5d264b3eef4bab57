from dashboard.alerts.delivery import deliver
from dashboard.alerts.incidents import survey
from dashboard.alerts.models import Channel
from dashboard.background.leases import is_due
from dashboard.background.registry import Task, every, register


def _due_channels() -> list[tuple[int, str]]:
    """A lane for each, so that a slow service holds up no other."""
    return [(pk, f"alerts-{pk}") for pk in Channel.objects.filter(is_due()).order_by().values_list("pk", flat=True)]


DELIVER = register(Task(deliver, _due_channels))
every(seconds=15)(survey)
