"""A request as it was accepted."""

from datetime import timedelta
from functools import cached_property

from django.db import models
from django.utils import timezone

from dashboard.accounts.models import Project, User
from dashboard.base.stored_requests import holds_requests
from scheduler_core.model.requests.request import Request, SizedRequest

FURTHEST_BOOKING = timedelta(days=120)


class Launch(models.Model):
    """One accepted request, copied whole: a template that changes later does not change its machines."""

    owner = models.ForeignKey(User, models.PROTECT, related_name="launches")
    project = models.ForeignKey(Project, models.PROTECT, related_name="launches")
    request_id = models.UUIDField(null=True)
    request_digest = models.CharField(max_length=64)  # tells a repeat from another request under the same id
    given = models.JSONField(default=dict)  # as its owner wrote it, without a key, to launch it again
    document = models.JSONField()  # the resolved request, without its script
    startup_script = models.TextField(blank=True)
    encrypted_env = models.TextField(blank=True, default="")  # as `env.py` writes it
    job_count = models.IntegerField(default=0)  # of its machines, if they have a command. Several are a sweep
    machine_id = models.TextField(blank=True, db_index=True)  # the caller's own label
    owner_was_admin = models.BooleanField()
    ssh_public = models.TextField()  # the key given or generated for this launch, or else its owner's first saved key
    has_own_key = models.BooleanField()  # given or generated, so it logs in whatever its owner's profile says
    encrypted_key = models.TextField(blank=True)  # the generated private key, until the last machine ends
    locked = models.JSONField(default=list)  # the template's locked paths
    pinned_node_id = models.BigIntegerField(null=True)
    only_sources = models.JSONField(null=True)  # the names of those that grant what it asks for
    may_wait = models.BooleanField(default=False)
    together = models.BooleanField(default=True)  # otherwise each of its machines starts when it fits
    decision = models.JSONField(default=dict)  # how many nodes fitted, and the best of them
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "request_id"], name="request_id_unique_per_user")]

    def __str__(self) -> str:
        return f"Launch {self.pk}"

    @cached_property
    def request(self) -> Request:
        return SizedRequest.model_validate(self.document)

    @property
    def is_sweep(self) -> bool:
        return self.job_count > 1


holds_requests(Launch, "given")
holds_requests(Launch, "document", only=("template", "machine.region"))
