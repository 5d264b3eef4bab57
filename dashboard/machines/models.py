import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.models import Project, Role, User
from dashboard.background.models import Leased
from dashboard.background.registry import Work
from dashboard.base.stored_requests import holds_requests
from dashboard.base.transactions import LockingQuerySet
from dashboard.inventory.models import Source
from scheduler_core.lifecycle.idling import stop_due_at
from scheduler_core.lifecycle.jobs import Job, JobState
from scheduler_core.lifecycle.progress import Progress, Rules
from scheduler_core.lifecycle.states import ENDED, Reason, State
from scheduler_core.model.node import Gpu
from scheduler_core.model.observation import SshAddress
from scheduler_core.model.requests.request import Request, Resources, Scheduling, SizedRequest
from scheduler_core.model.source import PLAIN_PROCESS

FURTHEST_BOOKING = timedelta(days=120)
TIME_LIMIT = "scheduling.max_run_duration"
ACTIVE = (State.STARTING, State.RUNNING)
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
        return waiting.order_by("queued_at", "launch_id", "number")

    def booked(self) -> "MachineQuerySet":
        """Bookings that have yet to start."""
        return self.filter(state=State.WAITING, has_run=False, starts_at__isnull=False)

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
    def rules(self) -> Rules:
        return Rules.of(Scheduling.model_construct(**self.scheduling), self.launch.request.machine.timeouts)

    @property
    def job(self) -> Job | None:
        """Only while it runs, since each start begins its command anew."""
        if not self.job_state or self.state != State.RUNNING:
            return None
        problems = Log.objects.filter(machine=self.id).exclude(problem="")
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


class Log(models.Model):
    """How far a machine's output has been read. `logs.py` reads and writes it."""

    machine = models.OneToOneField(Machine, models.CASCADE, primary_key=True, related_name="log")
    size = models.BigIntegerField(default=0)  # in bytes, with those that are no longer kept
    following = models.CharField(max_length=10, blank=True, db_index=True)  # the program that is being read
    offsets = models.JSONField(default=dict)  # by program, in its file in the machine
    console = models.TextField(blank=True)  # as it was last seen, to tell what is new on it
    problem = models.TextField(blank=True)  # why it cannot be read at present

    def __str__(self) -> str:
        return f"Log of {self.machine_id}"


class LogChunk(models.Model):
    log = models.ForeignKey(Log, models.CASCADE, related_name="chunks", db_index=False)
    end = models.BigIntegerField()  # the offset after its last byte
    program = models.CharField(max_length=10)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["log", "end"], name="one_chunk_for_each_offset")]

    def __str__(self) -> str:
        return f"{self.start} to {self.end} of {self.log_id}"

    @property
    def start(self) -> int:
        return self.end - len(self.data)


class Run(models.Model):
    """A span in which a machine held its capacity on one node."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="runs")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    source_name = models.CharField(max_length=63)
    simulated = models.BooleanField()
    gpus = models.FloatField()
    usd_per_hour = models.FloatField(null=True)
    began_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, db_index=True)
    spared_until = models.DateTimeField(null=True, db_index=True)  # its likely end, had it not been stopped as idle
    summed = models.BooleanField(default=False)  # it has ended, and its cost is part of a Spend

    class Meta:
        indexes = [
            models.Index(
                fields=["project", "simulated", "usd_per_hour", "began_at", "ended_at", "summed"],
                condition=Q(summed=False),
                name="runs_not_summed",
            )
        ]

    def __str__(self) -> str:
        return f"Run of {self.machine_id}"


class Spend(models.Model):
    """What summed runs cost in one month, so that a budget need not read them again."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    month = models.DateTimeField()  # its first moment
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    simulated = models.BooleanField()
    usd = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "month", "owner", "simulated"], name="one_spend")]

    def __str__(self) -> str:
        return f"${self.usd:,.2f} in {self.month:%B %Y}"


class LimitUse(models.Model):
    """What one machine takes of its project's limits, in a row that is quick to sum. Times are in Unix seconds."""

    HELD, BOOKED, QUEUED = "held", "booked", "queued"

    machine = models.OneToOneField(Machine, models.CASCADE, primary_key=True, related_name="+")
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    simulated = models.BooleanField()
    kind = models.CharField(max_length=6)
    gpus = models.FloatField()
    usd_per_hour = models.FloatField()
    starts_at = models.FloatField(null=True)  # booked, or promised in the queue
    ends_at = models.FloatField(null=True)
    run_s = models.FloatField(null=True)  # its time limit, while its clock has yet to start
    first_ran_at = models.FloatField(null=True)  # of one in the queue, for its project's lifetime

    class Meta:
        # All that the sums read, in the order in which they group.
        indexes = [
            models.Index(
                fields=[
                    "project",
                    "simulated",
                    "kind",
                    "owner",
                    "starts_at",
                    "gpus",
                    "usd_per_hour",
                    "ends_at",
                    "run_s",
                ],
                name="limit_uses_to_sum",
            )
        ]

    def __str__(self) -> str:
        return f"Use of {self.machine_id}"


class QueueState(models.Model):
    """The one row that says what the queue's last pass had seen. See `scheduling/concerns.py`."""

    revision = models.BigIntegerField(default=-1)  # of the fleet
    chances = models.BigIntegerField(default=-1)  # how many of its revisions did more than take capacity
    planned_at = models.FloatField(default=0)  # in Unix seconds
    marks = models.JSONField(default=dict)  # by concern, how it stood
    due = models.JSONField(default=dict)  # by concern, when time alone changes it

    def __str__(self) -> str:
        return f"Pass at revision {self.revision}"


class GpuDay(models.Model):
    """How much of one day, in UTC, a machine's cards were watched, and how much of that they were idle."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="gpu_days", db_index=False)
    day = models.DateField(db_index=True)
    watched_gpu_hours = models.FloatField(default=0)
    idle_gpu_hours = models.FloatField(default=0)
    sampled_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["machine", "day"], name="one_gpu_day_per_machine")]

    def __str__(self) -> str:
        return f"{self.machine_id} on {self.day}"


class Shortage(models.Model):
    """A launch that found no capacity, and so was refused or had to wait."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    resources = models.JSONField()  # of each machine, as asked
    count = models.IntegerField()
    waited = models.BooleanField()

    def __str__(self) -> str:
        return f"No capacity at {self.at}"
