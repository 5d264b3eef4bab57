from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils.crypto import salted_hmac

from dashboard.accounts.models import User
from dashboard.base.stored_requests import holds_requests

MAX_NAME_CHARACTERS = 80


class SavedQuery(models.Model):
    """The composer's form under a name. It may hold a start-up script, which only its owner sees, and never a key."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="saved_queries")
    name = models.CharField(max_length=MAX_NAME_CHARACTERS)
    request = models.JSONField()
    # What the page held beside the request, as the texts of its address. None in one saved before that was kept.
    page = models.JSONField(null=True)

    class Meta:
        ordering = [Lower("name")]
        constraints = [models.UniqueConstraint("owner", Lower("name"), name="saved_query_name_in_any_case")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("composer:shared", args=[self.pk, self.signature])

    @property
    def signature(self) -> str:
        """Whoever is given the address may open the query, so nobody must be able to guess it."""
        return salted_hmac("nodeyard.saved_query", f"{self.pk}:{self.owner_id}", algorithm="sha256").hexdigest()[:20]


holds_requests(SavedQuery, "request")
