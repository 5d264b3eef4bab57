from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import AbstractUser
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from dashboard.base.transactions import recording, writing
from dashboard.live.topics import SIGN_INS, publish
from scheduler_core.model import ssh_keys


class Role(models.TextChoices):
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"


class MailTopic(models.TextChoices):
    """What a notification is about, as far as a user chooses whether it is mailed."""

    READY = "ready", "A machine is ready after waiting"
    ENDING = "ending", "A machine is about to end"
    ENDED = "ended", "A machine or a job has ended"
    PROBLEM = "problem", "A machine fails, is interrupted or needs attention"
    PEOPLE = "people", "Someone acts on my machine, or lets me into theirs"
    BUDGET = "budget", "A project's budget is nearly spent"
    FLEET = "fleet", "A node, a GPU or a source has trouble"  # only admins are told


class User(AbstractUser):
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)
    unmailed_topics = models.JSONField(default=list, blank=True)  # so that a new topic is mailed

    def save(self, *args: Any, **kwargs: Any) -> None:
        is_new = self._state.adding
        if is_new and self.is_superuser:  # as Django's createsuperuser asks
            self.role = Role.ADMIN
        # The role is the only authority; Django's admin reads these two flags.
        self.is_staff = self.is_superuser = self.is_admin
        with recording() if kwargs.get("update_fields") == ["last_login"] else writing():
            row = User.objects.filter(pk=self.pk).select_for_update(no_key=True)
            was_active, signed_in_at = row.values_list("is_active", "last_login").first() or (True, None)
            # A sign-in does not wait for whoever has read the user in order to change them.
            self.last_login = max(filter(None, (self.last_login, signed_in_at)), default=None)
            super().save(*args, **kwargs)
            if not (was_active and self.is_active):  # enabling a user brings nothing back
                self._end_access()
            if is_new:
                self.projects.add(Project.default())

    def _end_access(self) -> None:
        self.api_tokens.all().delete()
        self.sign_in_links.all().delete()
        CalendarFeed.objects.filter(user=self).delete()
        # Sessions are not stored by user.
        living = Session.objects.filter(expire_date__gt=timezone.now())
        own = [one.pk for one in living if one.get_decoded().get(SESSION_KEY) == str(self.pk)]
        Session.objects.filter(pk__in=own).delete()
        publish(SIGN_INS)

    @classmethod
    def named(cls, username: str) -> "User | None":
        """Names that differ only in letter case are one user. In an older such pair, the exact spelling wins."""
        name = cls.normalize_username(username.strip())
        return cls.objects.filter(username=name).first() or cls.objects.filter(pk__in=cls._ids_like(name)[:1]).first()

    @classmethod
    def _ids_like(cls, name: str) -> list[int]:
        # Not in the database: SQLite knows the case of ASCII letters only.
        stored = cls.objects.order_by("pk").values_list("pk", "username")
        return [pk for pk, username in stored if username.casefold() == name.casefold()]

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    def is_last_admin(self) -> bool:
        """As stored, whatever this instance has been changed to."""
        admins = User.objects.filter(role=Role.ADMIN, is_active=True).values_list("pk", flat=True)
        return list(admins[:2]) == [self.pk]

    def clean(self) -> None:
        super().clean()
        if self.username and (twins := self._ids_like(self.username)) and self.pk not in twins:
            raise ValidationError({"username": "That name is taken, in these or other letters."})
        if not (self.is_admin and self.is_active) and self.is_last_admin():
            raise ValidationError(f"{self} is the only admin. Make another user an admin first.")

    @property
    def may_launch(self) -> bool:
        return self.role != Role.VIEWER


class SshKey(models.Model):
    """A public key that logs in to every machine its user launches."""

    user = models.ForeignKey(User, models.CASCADE, related_name="ssh_keys")
    name = models.CharField(max_length=100)
    public_key = models.TextField()  # "TYPE BASE64", without options or comment
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def fingerprint(self) -> str:
        return ssh_keys.fingerprint(self.public_key)


class LivingProjects(models.Manager["Project"]):
    def get_queryset(self) -> models.QuerySet["Project"]:
        return super().get_queryset().filter(deleted=False)


class Project(models.Model):
    """None is no limit. A deleted project keeps its row, for its ended machines and its usage."""

    DEFAULT_NAME = "default"

    name = models.SlugField(max_length=63)
    members = models.ManyToManyField(User, related_name="projects", blank=True)
    max_gpus = models.FloatField(null=True, blank=True)
    max_gpus_per_member = models.FloatField(null=True, blank=True)
    monthly_budget_usd = models.FloatField(null=True, blank=True)
    max_lifetime_seconds = models.FloatField(null=True, blank=True)
    max_booking_ahead_seconds = models.FloatField(null=True, blank=True)
    max_booked_gpu_hours = models.FloatField(
        null=True, blank=True
    )  # of each member, in bookings that have yet to start
    max_idle_seconds = models.FloatField(null=True, blank=True)
    templates_only = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False, editable=False)

    objects = LivingProjects()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=models.Q(deleted=False), name="living_project_name")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def limits_gpus(self) -> bool:
        return self.max_gpus is not None or self.max_gpus_per_member is not None

    @classmethod
    def default(cls) -> "Project":
        return cls.objects.get_or_create(name=cls.DEFAULT_NAME)[0]


class ApiToken(models.Model):
    """Acts as its user in the API. Only a digest is kept, so a copy of the database opens nothing."""

    user = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class SignInLink(models.Model):
    """Signs its user in once; using it deletes it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="sign_in_links")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class CalendarFeed(models.Model):
    """The secret in the address of a user's calendar, as a digest."""

    user = models.OneToOneField(User, models.CASCADE, related_name="calendar_feed")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Calendar feed of {self.user}"


class Identity(models.Model):
    """Who a user is at the OIDC provider."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()
    label = models.TextField()  # only ever shown

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity")]

    def __str__(self) -> str:
        return self.label


class AuditEntry(models.Model):
    """Reads "WHO ACTION SUBJECT". The subject is a name and no reference, so that it outlasts what it tells of."""

    class Via(models.TextChoices):
        PAGE = "page", "Page"
        API = "api", "API"
        ADMIN = "admin", "Admin"
        COMMAND = "command", "Command"

    at = models.DateTimeField(default=timezone.now, db_index=True)
    # None for a command, for someone who was not signed in, and once the user is deleted.
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    username = models.TextField(blank=True)  # as it was then
    action = models.TextField()
    subject = models.TextField(blank=True)
    fields = models.JSONField(default=list)
    detail = models.TextField(blank=True)
    via = models.CharField(max_length=10, choices=Via)
    address = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.who} {self.action} {self.subject}".strip()

    @property
    def who(self) -> str:
        return self.user.username if self.user else self.username

    @property
    def untold_fields(self) -> list[str]:
        """The changed fields that `detail` does not name with their values."""
        told = {change.partition(": ")[0] for change in self.detail.split("; ")}
        return [name for name in self.fields if name not in told]
