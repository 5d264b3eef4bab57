import uuid
from contextlib import suppress
from datetime import datetime, timedelta
from typing import cast, get_args

from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property
from pydantic import TypeAdapter, ValidationError

from dashboard.accounts.models import Project, User
from dashboard.background import health
from dashboard.background.computers import this_computer
from dashboard.background.models import Leased
from dashboard.background.registry import Work
from dashboard.base.compiled import compiled
from dashboard.base.refusals import Conflict
from dashboard.inventory import stored_settings
from scheduler_core.model import node as core
from scheduler_core.model.source import SourceInfo, Traits
from scheduler_core.providers.config import SourceConfig
from scheduler_core.providers.kind import Kind
from scheduler_core.providers.registry import KINDS

MISSED_READINGS_UNTIL_STALE = 3
_TRAITS = TypeAdapter(Traits)


class FleetState(models.Model):
    """The one row that every change to nodes, claims, groups or sources locks and renumbers. See `revisions`."""

    revision = models.BigIntegerField(default=0)
    groups_revision = models.BigIntegerField(default=0)
    takings = models.BigIntegerField(default=0)  # how many of the revisions only took capacity
    demand = models.JSONField(default=dict)  # what the Headroom policy has learned

    def __str__(self) -> str:
        return f"Revision {self.revision}"


class FinishedSources(models.Manager["Source"]):
    def get_queryset(self) -> models.QuerySet["Source"]:
        return super().get_queryset().filter(draft=False)


class Source(Leased):
    class Status(models.TextChoices):
        SYNCING = "syncing"
        OK = "ok"
        ERROR = "error"

    name = models.SlugField(max_length=63, unique=True)
    kind = models.CharField(max_length=20)
    computer = models.TextField(blank=True, default="")  # the only one whose processes reach it; empty for any
    config = models.JSONField(default=dict)  # without its secrets
    encrypted_secrets = models.TextField(blank=True, default="")
    sync_seconds = models.PositiveIntegerField(null=True)  # None for its kind's own interval
    allow_launch = models.BooleanField(default=False)
    simulated = models.BooleanField(default=False)
    projects = models.ManyToManyField(Project, related_name="sources", blank=True)

    status = models.CharField(max_length=10, choices=Status, default=Status.SYNCING)
    error = models.TextField(blank=True)
    warnings = models.JSONField(default=list)
    progress = models.TextField(blank=True, default="")  # of the reading that is under way
    synced_at = models.DateTimeField(null=True)  # the time of every one of its nodes' readings
    orphan_scan_due_at = models.DateTimeField(null=True)
    node_count = models.IntegerField(default=0)
    declared_traits = models.JSONField(default=dict)
    column_choices = models.JSONField(default=dict)  # for its next imported table: the core's Remembered
    # Readings numbered above `published_number` are still being written, and count for nothing.
    staged_number = models.BigIntegerField(default=0)
    published_number = models.BigIntegerField(default=0)
    staged_at = models.DateTimeField(null=True)  # when an unpublished reading was last written to
    draft = models.BooleanField(default=False)  # holds the rows of a first import until they are published

    objects = FinishedSources()
    with_drafts = models.Manager["Source"]()

    TASK, ROUTED_BY = "read_source", ("name", "computer")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    def work(self) -> Work:
        return Work(self.pk, waits_on=self.name, computer=self.computer)

    @property
    def provider(self) -> Kind:
        return KINDS[self.kind]

    @property
    def reads_itself(self) -> bool:
        return self.provider.reader is not None and (self.readable_settings or SourceConfig()).reads_itself

    @property
    def settings(self) -> SourceConfig:
        """With its secrets. Raises Conflict if they were encrypted under another key."""
        return stored_settings.decode(self.provider.config, self.config, self.encrypted_secrets)

    @property
    def readable_settings(self) -> SourceConfig | None:
        with suppress(Conflict, ValidationError):
            return self.settings
        return None

    @property
    def interval_seconds(self) -> float:
        return self.sync_seconds or self.provider.sync_seconds

    @property
    def noun(self) -> str:
        return "offer" if self.provider.lists_prices or self.provider.paid else "node"

    @property
    def is_elsewhere(self) -> bool:
        return bool(self.computer) and self.computer != this_computer()

    @property
    def is_unattended(self) -> bool:
        return bool(self.computer) and not health.is_alive(health.last_beat(self.computer))

    @property
    def can_launch(self) -> bool:
        return self.simulated or self.provider.launcher is not None

    @cached_property
    def traits(self) -> Traits:
        return _TRAITS.validate_python(self.declared_traits)

    @staticmethod
    def lock_name(source_id: int) -> str:
        """For a `recording` of rows that are deleted with the source."""
        return f"source {source_id}"

    def nodes_with_machines(self) -> set[str]:
        return set(Claim.objects.filter(node__source=self.pk or 0).values_list("node__name", flat=True))

    def is_stale(self, now: datetime) -> bool:
        if not self.reads_itself or self.synced_at is None:
            return False
        return abs(now - self.synced_at) > timedelta(seconds=self.stale_after_seconds)

    @property
    def stale_after_seconds(self) -> float:
        # Never sooner than at its kind's own pace: one reading may take longer than three short intervals.
        return MISSED_READINGS_UNTIL_STALE * max(self.interval_seconds, self.provider.sync_seconds)

    def info(self, now: datetime) -> SourceInfo:
        settings = self.readable_settings if self.provider.launcher and not self.simulated else None
        state = self.allow_launch, self.simulated, self.is_stale(now), self.synced_at
        return SourceInfo(self.name, self.kind, self.traits, *state, settings)


@compiled
def all_sources() -> models.QuerySet[Source]:
    return Source.objects.all()


@compiled
def sources_named(name: str) -> models.QuerySet[Source]:
    return Source.objects.filter(name=name)


def elsewhere() -> models.QuerySet[Source]:
    """The sources that only another computer reaches."""
    return Source.objects.exclude(computer__in=["", this_computer()])


class Pin(models.Model):
    """Something that a source's provider saw at first contact and insists on since, such as a host's key."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="pins", db_index=False)
    name = models.TextField()
    value = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "name"], name="pin_name_unique_in_source")]

    def __str__(self) -> str:
        return self.name


class Orphan(models.Model):
    source = models.ForeignKey(Source, models.CASCADE, related_name="orphans", db_index=False)
    attempt_id = models.TextField()
    description = models.TextField()
    found_at = models.DateTimeField(default=timezone.now)
    deleting = models.BooleanField(default=False)  # an admin asked for it
    problem = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["source", "attempt_id"], name="orphan_unique_in_source")]

    def __str__(self) -> str:
        return self.attempt_id


class Node(models.Model):
    """A node's lasting identity. What is known of it is in its newest published Reading."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="nodes", db_index=False)
    name = models.TextField()
    claims_revision = models.BigIntegerField(default=0, db_default=0, db_index=True)
    # What we say of it, whatever its readings say. Written only through `overlays`.
    draining = models.BooleanField(default=False, db_default=False)
    failed = models.BooleanField(default=False, db_default=False)
    membership = models.JSONField(null=True)  # of a node group
    notes = models.JSONField(null=True)  # an admin's labels and price
    overlay_revision = models.BigIntegerField(default=0, db_default=0, db_index=True)
    made = models.BooleanField(default=False, db_default=False)  # by a node group, so no file lists it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "name"], name="node_name_unique_in_source")]
        indexes = [models.Index(fields=["id"], condition=models.Q(draining=True), name="draining_nodes")]

    def __str__(self) -> str:
        return self.name


class Reading(models.Model):
    """What one sync or import said of one node, stored only if it differs from the reading before."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="readings", db_index=False)
    # Goes with its source; a cascade from Node would make Django load every row in order to delete it.
    node = models.ForeignKey(Node, models.DO_NOTHING, related_name="readings")
    number = models.BigIntegerField()
    position = models.IntegerField()  # in the source's own order
    data = models.TextField()  # see stored_nodes
    withdrawn = models.BooleanField(default=False)  # left out of a newer file: shown only while it has machines

    class Meta:
        indexes = [models.Index(fields=["source", "number"])]

    def __str__(self) -> str:
        return f"Reading {self.number} of node {self.node_id}"


class ServerGroup(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=255)
    policy = models.CharField(max_length=20, choices=[(policy, policy) for policy in get_args(core.GroupPolicy)])
    max_server_per_host = models.PositiveIntegerField(null=True)
    source = models.ForeignKey(Source, models.SET_NULL, null=True, related_name="server_groups")  # which reports it
    reported_members = models.JSONField(default=list)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    def as_core(self) -> core.ServerGroup:
        policy = cast(core.GroupPolicy, self.policy)
        return core.ServerGroup(str(self.id), self.name, policy, self.max_server_per_host, tuple(self.reported_members))


class Claim(models.Model):
    """The part of a node that one of our machines holds. It has that machine's id."""

    id = models.UUIDField(primary_key=True)
    node = models.ForeignKey(Node, models.DO_NOTHING, related_name="claims")  # the database refuses to orphan it
    attempt_id = models.UUIDField(null=True)  # under which its source reports the machine
    owner = models.CharField(max_length=150)
    name = models.TextField()
    cpus = models.FloatField()
    memory_gib = models.FloatField()
    disk_gib = models.FloatField()
    gpus = models.FloatField()
    cards = models.JSONField()
    group = models.ForeignKey(ServerGroup, models.PROTECT, null=True, related_name="claims")
    ties_group = models.BooleanField(default=True)  # whether it counts as a member on this node
    # As on the core's Workload.
    reserved = models.BooleanField(default=False)
    spot = models.BooleanField(default=False)
    keeps_disk = models.BooleanField(default=False)
    leaving = models.BooleanField(default=False)
    since = models.FloatField(default=0)
    ends_at = models.FloatField(null=True)
    notice_s = models.FloatField(default=30)

    def __str__(self) -> str:
        return self.name


class Hold(models.Model):
    """Capacity kept for later, as the core's Hold has it. It keeps no node from being deleted."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    node = models.ForeignKey(Node, models.DO_NOTHING, related_name="holds", db_constraint=False)
    kind = models.CharField(max_length=12)
    starts_at = models.FloatField(null=True)
    ends_at = models.FloatField(null=True)
    owner = models.CharField(max_length=150, blank=True)
    name = models.TextField(blank=True)
    cpus = models.FloatField(default=0)
    memory_gib = models.FloatField(default=0)
    disk_gib = models.FloatField(default=0)
    gpus = models.FloatField(default=0)
    cards = models.JSONField(default=list)
    group = models.TextField(blank=True)
    spot = models.BooleanField(default=False)
    keeps_disk = models.BooleanField(default=False)
    since = models.FloatField(default=0)
    due_at = models.FloatField(null=True, db_index=True)  # a maintenance window's next step

    def __str__(self) -> str:
        return self.name
