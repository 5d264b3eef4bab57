from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models


class Role(models.TextChoices):
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"


class User(AbstractUser):
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)

    def save(self, *args: Any, **kwargs: Any) -> None:
        # The role is the only authority; Django's admin reads these two flags.
        self.is_staff = self.is_superuser = self.is_admin
        super().save(*args, **kwargs)

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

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


class Project(models.Model):
    DEFAULT_NAME = "default"

    name = models.SlugField(max_length=63, unique=True)
    members = models.ManyToManyField(User, related_name="projects", blank=True)

    def __str__(self) -> str:
        return self.name
