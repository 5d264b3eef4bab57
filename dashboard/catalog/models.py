import re
from collections.abc import Iterable, Mapping
from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Lower
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from dashboard.base.stored_requests import holds_requests
from dashboard.catalog.fields import RequestField
from dashboard.catalog.tenancy import models as tenancy_models  # noqa: F401  (Django finds models by import)
from dashboard.inventory.revisions import changing_fleet
from dashboard.live.topics import publish
from scheduler_core.model.requests import sizes
from scheduler_core.model.requests.field_types import MAX_CPUS, MAX_GIB, MAX_GPUS
from scheduler_core.model.requests.resolve import Resolved, Template, resolve

CLOUD_TYPE_FIELDS = {"aws": "aws_type", "gcp": "gcp_type", "azure": "azure_type"}


class Size(models.Model):
    """What a generic instance type, such as `m+t4`, means."""

    name = models.CharField(
        max_length=63,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[a-z][a-z0-9_.-]*(\+[a-z0-9_.-]+)?\Z",
                "Use lower-case letters and digits, and + before a GPU, such as m or m+t4.",
            )
        ],
        help_text="What a request gives as its instance type, such as m or m+t4.",
    )
    cpus = models.FloatField("CPUs", validators=[MinValueValidator(0.001), MaxValueValidator(MAX_CPUS)])
    memory_gib = models.FloatField("memory (GiB)", validators=[MinValueValidator(0.001), MaxValueValidator(MAX_GIB)])
    gpus = models.PositiveSmallIntegerField("GPUs", default=0, validators=[MaxValueValidator(MAX_GPUS)])
    gpu_model = models.CharField("GPU model", max_length=63, blank=True, help_text="Such as T4. Empty for any model.")
    aws_type = models.CharField("AWS type", max_length=100, blank=True)
    gcp_type = models.CharField("Google Cloud type", max_length=100, blank=True)
    azure_type = models.CharField("Azure type", max_length=100, blank=True)

    class Meta:
        ordering = ["gpus", "cpus", "memory_gib", "name"]

    def __str__(self) -> str:
        return self.name

    def as_size(self) -> sizes.Size:
        native_types = {cloud: name for cloud, field in CLOUD_TYPE_FIELDS.items() if (name := getattr(self, field))}
        return sizes.Size(self.name, self.cpus, self.memory_gib, self.gpus, self.gpu_model, native_types)


def sizes_for(requests: Iterable[Any]) -> dict[str, sizes.Size]:
    """The table of sizes, read only if one of these requests, which need not be valid, names an instance type."""
    machines = (request.get("machine") for request in requests if isinstance(request, Mapping))
    if any(isinstance(machine, Mapping) and machine.get("instance_type") for machine in machines):
        return {size.name: size.as_size() for size in Size.objects.all()}
    return {}


class Region(models.Model):
    """What a generic region, such as `eu-west`, means."""

    name = models.CharField(
        max_length=63,
        unique=True,
        validators=[RegexValidator(r"\A[a-z][a-z0-9-]*\Z", "Use lower-case letters, digits and -, such as eu-west.")],
        help_text="What a request gives as its region, such as eu-west.",
    )
    native_names = models.CharField(
        "stands for",
        max_length=1000,
        help_text="Regions or zones of any cloud, or of your own nodes, such as eu-west-1, europe-west1, westeurope.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


def generic_regions() -> dict[str, tuple[str, ...]]:
    rows = Region.objects.values_list("name", "native_names")
    return {name: tuple(re.findall(r"[^\s,;]+", native_names.lower())) for name, native_names in rows}


@receiver([post_save, post_delete], sender=Region)
def _have_regions_read_again(**kwargs: Any) -> None:
    """Each process reads them together with the server groups."""
    with changing_fleet() as state:
        state.groups_revision = state.revision


class MachineTemplate(models.Model):
    """A named request. Machines copy what they need at launch, so a template can always be edited or deleted."""

    name = models.CharField(
        max_length=63,
        validators=[
            RegexValidator(
                r"\A[A-Za-z0-9][A-Za-z0-9_.+-]*\Z",
                "Use letters, digits and the signs - _ . + only, starting with a letter or digit.",
            )
        ],
    )
    description = models.CharField(max_length=500, blank=True)
    request = RequestField(default=dict, blank=True)
    locked = models.JSONField(default=list, blank=True)
    # Copied from the request on save, so that the database lists the smallest first.
    gpus = models.FloatField(default=0, editable=False)
    cpus = models.FloatField(default=0, editable=False)
    memory_gib = models.FloatField(default=0, editable=False)

    class Meta:
        ordering = ["gpus", "cpus", "memory_gib", "name"]
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="template_name_in_any_case", violation_error_message="That name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Raises InvalidInput if the request or the locks cannot be used."""
        resources = self.resolved().request.resources
        self.gpus, self.cpus, self.memory_gib = resources.gpus or 0, resources.cpus or 0, resources.memory_gib or 0
        super().save(*args, **kwargs)

    def as_template(self) -> Template:
        return Template(self.name, self.request, self.locked)

    def resolved(self) -> Resolved:
        """What launching it unchanged asks for."""
        return resolve({}, self.as_template(), sizes_for([self.request]))


holds_requests(MachineTemplate, "request")


@receiver([post_save, post_delete], sender=MachineTemplate)
@receiver([post_save, post_delete], sender=Size)
def _announce(**kwargs: Any) -> None:
    """A size's change is one too for the templates that name it."""
    publish("templates")
