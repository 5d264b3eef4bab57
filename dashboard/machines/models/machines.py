"""A machine, with its attempts and its events."""

import uuid
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.models import Role, User
from dashboard.background.models import Leased
from dashboard.background.registry import Work
from dashboard.base.transactions import LockingQuerySet
from dashboard.inventory.models import Source
from dashboard.machines.models.launches import Launch
from scheduler_core.lifecycle.idling import stop_due_at
from scheduler_core.lifecycle.jobs import Job, JobState
from scheduler_core.lifecycle.progress import Progress, Rules
from scheduler_core.lifecycle.states import ENDED, Reason, State
from scheduler_core.model.node import Gpu, Node
from scheduler_core.model.observation import SshAddress
from scheduler_core.model.requests.request import Resources, Scheduling
from scheduler_core.model.source import PLAIN_PROCESS

ACTIVE = (State.STARTING, State.RUNNING)
BOOKED = Q(state=State.WAITING, has_run=False, starts_at__isnull=False)
_LONG_AGO = datetime.fromtimestamp(0, UTC)  # SQLite takes an index for a range, and none for IS NOT NULL
_PROGRESS_FIELDS = (
    "message",
    "then",
    "has_run",
    "expires_at",
    "reclaim_at",
    "notice_reason",
    "restarts",
    "not_before",
    "restored",
    "undecided",
)


@lru_cache(maxsize=256)
def _fields_of(gpu: Gpu) -> dict[str, Any]:
    return asdict(gpu)


class Holding(models.TextChoices):
    """What a machine's claim covers."""

    NOTHING = "nothing"
    DISK = "disk"
    RESERVED = "reserved"  # all of it, once the machines that it evicts are gone
    ALL = "all"


class MachineQuerySet(LockingQuerySet["Machine"]):
    def alive(self) -> "MachineQuerySet":
        return self.filter(state__in=set(State) - set(ENDED))

    def waiting(self) -> "MachineQuerySet":
        """Without those that wait only on the word of a restored backup."""
        return self.filter(state=State.WAITING, undecided="").exclude(restored="unchecked")

    def queued(self) -> "MachineQuerySet":
        """Those that wait for capacity, oldest first."""
        waiting = self.waiting().exclude(holding=Holding.RESERVED).filter(Q(starts_at=None) | Q(has_run=True))
        return waiting.oldest_first()

    def oldest_first(self) -> "MachineQuerySet":
        return self.order_by("queued_at", "launch_id", "number")

    def booked(self) -> "MachineQuerySet":
        """Bookings that have yet to start."""
        return self.filter(BOOKED)

    def if_active(self) -> "MachineQuerySet":
        """For a few machines that another index finds. Put this way, SQLite leaves the index of states alone."""
        return self.exclude(state__in=[state for state in State if state not in ACTIVE]).order_by()

    def under_notice(self, reason: Reason = Reason.PREEMPTED) -> "MachineQuerySet":
        return self.filter(reclaim_at__gt=_LONG_AGO, notice_reason=reason).if_active()

    def with_guests(self) -> "MachineQuerySet":
        return self.prefetch_related("guests")

    def for_lists(self) -> "MachineQuerySet":
        return self.select_related("launch__owner", "launch__project").defer("launch__startup_script", "launch__given")


class Machine(Leased):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    launch = models.ForeignKey(Launch, models.CASCADE, related_name="machines")
    number = models.IntegerField()  # within its launch, from 1
    name = models.TextField()

    # The core's Progress.
    state = models.CharField(max_length=10, default=State.WAITING, db_index=True)
    state_since = models.DateTimeField(default=timezone.now)
    reason = models.CharField(max_length=20, blank=True)
    message = models.TextField(blank=True)
    then = models.CharField(max_length=10, blank=True)
    has_run = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True)
    reclaim_at = models.DateTimeField(null=True, db_index=True)
    notice_reason = models.CharField(max_length=20, default=Reason.PREEMPTED.value)
    restarts = models.IntegerField(default=0)
    not_before = models.DateTimeField(null=True)
    restored = models.CharField(max_length=10, blank=True, default="")
    undecided = models.CharField(max_length=10, blank=True, default="")

    first_ran_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)  # when it last began to run
    planned_end = models.DateTimeField(null=True)  # what the plan counts on until it runs, and its clock starts
    remind_at = models.DateTimeField(null=True)  # of its expiry
    notice_visit = models.JSONField(default=dict)  # as `NoticeVisit` reads it
    failures = models.IntegerField(default=0)  # provider calls in a row that went wrong
    problem = models.TextField(blank=True)  # what the last of them said

    # While it waits.
    queued_at = models.DateTimeField(default=timezone.now)
    waited = models.BooleanField(default=False)  # so its owner is told when it runs
    awaits = models.JSONField(default=list)  # the machines that must leave its reserved capacity
    starts_at = models.DateTimeField(null=True)  # of a booking
    doubt = models.TextField(blank=True, default="")  # why a booking may not start on time
    expected_at = models.DateTimeField(null=True)
    promised_at = models.DateTimeField(null=True)  # the earliest that was since its owner last heard of a slip
    place_in_line = models.IntegerField(null=True)
    outlook = models.TextField(blank=True)  # what it waits for. `scheduling/outlooks.py` says more
    concerns = models.TextField(blank=True, default="")  # the changes after which it is planned again
    refused_by = models.JSONField(default=list)  # the nodes that would not start it

    # Where it is, committed before the first call. The names outlast the source and the node.
    attempt = models.OneToOneField("Attempt", models.DO_NOTHING, null=True, related_name="+")
    source = models.ForeignKey(Source, models.SET_NULL, null=True, related_name="machines")
    source_name = models.CharField(max_length=63, blank=True)
    node_id = models.BigIntegerField(null=True, db_index=True)
    node_name = models.TextField(blank=True)
    region = models.TextField(blank=True, default="")
    instance_type = models.TextField(blank=True, default="")
    holding = models.CharField(max_length=10, choices=Holding, default=Holding.NOTHING)
    simulated = models.BooleanField(default=False)
    resources = models.JSONField()  # as held; as asked until it is placed
    # Both are empty unless this run was started with other amounts: those, and what `resources` was before.
    run_resources = models.JSONField(default=dict)
    usual_resources = models.JSONField(default=dict)
    scheduling = models.JSONField()  # as derived
    cards = models.JSONField(default=list)  # each an index and that Gpu's fields
    usd_per_hour = models.FloatField(null=True)
    why = models.TextField(blank=True)
    runtime = models.TextField(blank=True)
    caveats = models.JSONField(default=list)

    # What the provider last reported.
    step = models.TextField(blank=True)
    authorized_keys = models.JSONField(null=True)  # those that it was last handed
    key_visit = models.JSONField(default=dict)  # as `KeyVisit` reads it
    told_expires_at = models.DateTimeField(null=True)  # the deadline that it was last handed
    launched_at = models.DateTimeField(null=True)
    alert = models.TextField(blank=True, default="")
    handle = models.JSONField(default=dict)
    ssh_address = models.JSONField(null=True)
    script_running = models.BooleanField(default=False)
    script_exit_code = models.IntegerField(null=True)
    script_interrupted = models.BooleanField(default=False)  # by a stop or a crash, after which it is not run again
    job_state = models.CharField(max_length=10, blank=True, default="")  # empty unless it has a command
    job_run = models.IntegerField(default=0)  # how often its finished command was run again
    exit_code = models.IntegerField(null=True)  # of its command
    disk_written_gib = models.FloatField(null=True)  # only while that is more than it holds

    # While it runs.
    worked_at = models.DateTimeField(null=True)  # as the gateway saw it, or by its owner's word
    idle_since = models.DateTimeField(null=True)
    idle_warned_at = models.DateTimeField(null=True)

    guests = models.ManyToManyField(User, related_name="guest_of")  # whom its owner lets in

    objects = MachineQuerySet.as_manager()

    LOADED_WITH = ("launch__owner", "source", "attempt")
    TASK, ROUTED_BY = "reconcile", ("simulated", "source__name", "source__computer")

    class Meta:
        ordering = ["-launch_id", "number"]
        indexes = [
            models.Index(fields=["source", "state"], name="machines_of_a_source"),
            models.Index(fields=["state"], condition=~Q(outlook=""), name="machines_with_an_outlook"),
            models.Index(fields=["undecided"], condition=~Q(undecided=""), name="undecided_machines"),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("machines:detail", args=[self.id])

    def work(self) -> Work:
        return Work(self.id) if self.simulated or not self.source else replace(self.source.work(), key=self.id)

    @property
    def title(self) -> str:
        return f"{self.name} of {self.launch.owner}"

    @property
    def progress(self) -> Progress:
        same: dict[str, Any] = {name: getattr(self, name) for name in _PROGRESS_FIELDS}
        same["notice_reason"] = Reason(self.notice_reason)
        return Progress(State(self.state), self.state_since, Reason(self.reason) if self.reason else None, **same)

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self.state, self.state_since, self.reason = progress.state, progress.since, progress.reason or ""
        for name in _PROGRESS_FIELDS:
            setattr(self, name, getattr(progress, name))

    @property
    def derived_scheduling(self) -> Scheduling:
        return Scheduling.model_construct(**self.scheduling)

    @property
    def rules(self) -> Rules:
        return Rules.of(self.derived_scheduling, self.launch.request.machine.timeouts)

    @property
    def job(self) -> Job | None:
        """Only while it runs, since each start begins its command anew."""
        if not self.job_state or self.state != State.RUNNING:
            return None
        problems = Machine.objects.filter(pk=self.id, log__problem__gt="")
        return Job(JobState(self.job_state), self.exit_code, self.job_state == JobState.PENDING and problems.exists())

    @property
    def asked_resources(self) -> Resources:
        """For this run."""
        no_cards = {"gpu_models": None, "gpu_memory_gib": None} if self.run_resources.get("gpus") == 0 else {}
        return self.launch.request.resources.model_copy(update=self.run_resources | no_cards)

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def is_booked(self) -> bool:
        """A booking that has yet to start."""
        return self.starts_at is not None and self.state == State.WAITING and not self.has_run

    @property
    def is_being_evicted(self) -> bool:
        return self.reclaim_at is not None and self.notice_reason == Reason.PREEMPTED

    @property
    def has_idle_notice(self) -> bool:
        return self.state == State.RUNNING and self.reclaim_at is not None and self.notice_reason == Reason.IDLE

    @property
    def idle_timeout(self) -> timedelta | None:
        return timedelta(seconds=seconds) if (seconds := self.scheduling.get("idle_timeout")) else None

    @property
    def idle_stop_at(self) -> datetime | None:
        """When it gets its notice unless somebody works in it. Known once its owner has been warned."""
        if not (self.idle_since and self.idle_timeout and self.idle_warned_at):
            return None
        return stop_due_at(self.idle_since, self.idle_timeout, self.idle_warned_at)

    @property
    def is_unchecked(self) -> bool:
        """Its record comes from a backup, and its provider has not yet said what it is now."""
        return self.restored == "unchecked"

    @property
    def is_paid(self) -> bool:
        return bool(self.source and self.source.provider.paid)

    @property
    def takes_keys_by_login(self) -> bool:
        return bool(self.source and not self.simulated and self.source.provider.keys_by_login)

    @property
    def can_be_stopped(self) -> bool:
        if self.source is None or not self.source.traits.can_stop:
            return False
        return self.source.traits.stops_any_spot or not self.scheduling["preemptible"] or self.rules.stops_at_end

    @property
    def enforced_end(self) -> datetime | None:
        """Where its provider ends a run by its own count, whatever our record says."""
        if self.source is None or self.source.traits.can_extend or self.launched_at is None:
            return None
        return self.rules.limit_from(self.launched_at)

    @property
    def ssh(self) -> SshAddress | None:
        """None once the machine is on its way out, when its port may soon be another's."""
        reachable = self.ssh_address and self.state in ACTIVE
        return SshAddress(**self.ssh_address) if reachable else None

    @property
    def card_indexes(self) -> list[int]:
        return [card["index"] for card in self.cards]

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return tuple(Gpu(**{name: value for name, value in card.items() if name != "index"}) for card in self.cards)

    def take_cards(self, node: Node, indexes: Iterable[int]) -> None:
        self.cards = [{"index": index, **_fields_of(node.gpus[index])} for index in indexes]

    def events_for(self, user: User) -> "models.QuerySet[Event]":
        return self.events.all() if user.is_admin else self.events.exclude(kind=Event.Kind.QUOTE)

    @property
    def guest_roles(self) -> tuple[Role, ...]:
        """A plain process runs as Nodeyard's own user, so whoever is in it can do all that an admin can."""
        return (Role.ADMIN,) if self.runtime == PLAIN_PROCESS else (Role.ADMIN, Role.MEMBER)

    def admitted_guests(self) -> list[User]:
        """Without those who have since lost the role for it, or whose host has been disabled."""
        guests = self.guests.all() if self.launch.owner.is_active else ()
        return [guest for guest in guests if guest.is_active and guest.role in self.guest_roles]

    def lets_in(self, user: User) -> bool:
        """To its terminal, apps and tunnel. Being an admin is no way in."""
        if self.launch.owner_id == user.pk:
            return self.runtime != PLAIN_PROCESS or user.is_admin
        return any(guest.pk == user.pk for guest in self.admitted_guests())

    def is_managed_by(self, user: User) -> bool:
        return user.is_admin or self.launch.owner_id == user.pk


class Attempt(models.Model):
    """One placement of a machine on a node. Its id names everything at the provider, and is never used again."""

    class Status(models.TextChoices):
        OPEN = "open"
        CLOSED = "closed"  # it was deleted, so whatever shows up under its id came late and holds nobody's work
        LOST = "lost"  # it went missing, and may come back with its files

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    machine = models.ForeignKey(Machine, models.CASCADE, related_name="attempts")
    number = models.IntegerField()  # how many nodes refused the machine before it
    status = models.CharField(max_length=10, choices=Status, default=Status.OPEN)

    def __str__(self) -> str:
        return str(self.id)


class Event(models.Model):
    class Kind(models.TextChoices):
        STATE = "state"
        STEP = "step"
        PROBLEM = "problem"
        QUOTE = "quote"  # an engine's or a cluster's own words, which only admins see

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="events")
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=10, choices=Kind)
    state = models.CharField(max_length=10)  # the machine's, just after
    title = models.TextField()
    message = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.title
