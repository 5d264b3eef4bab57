from collections.abc import Mapping, Sequence

from django.dispatch import receiver
from django.utils import timezone

from dashboard.inventory.models import Source
from dashboard.inventory.sync import cards_measured
from dashboard.samples.recording import record_cards
from scheduler_core.model.use import CardUse


@receiver(cards_measured)
def take_card_uses(source: Source, uses: Mapping[str, Sequence[CardUse]], **_: object) -> None:
    record_cards(source, uses, timezone.now())
