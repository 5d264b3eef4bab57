from dashboard.base.refusals import Conflict
from dashboard.base.transactions import writing
from dashboard.inventory import claims
from dashboard.inventory.models import Claim, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.inventory.sources import delete_source
from dashboard.live.topics import EVERYTHING, publish
from dashboard.machines.models import Launch
from dashboard.machines.runs import forget_simulated_sums
from dashboard.notifications.mentions import take_out
from dashboard.notifications.models import Mention


def delete_simulated_source(source: Source) -> None:
    """Takes its machines and their history with it. Nothing of them exists outside our records."""
    with writing():
        with changing_fleet() as state:
            if not Source.objects.filter(pk=source.pk, simulated=True).exists():
                raise Conflict(f"The source {source.name} is not simulated.")
            claims.release(state, Claim.objects.filter(node__source=source))
            take_out(Mention.objects.filter(thing_id__in=source.machines.values("pk")))
            source.machines.all().delete()
            Launch.objects.filter(machines=None).delete()
            forget_simulated_sums()
        delete_source(source)
        publish(EVERYTHING)
