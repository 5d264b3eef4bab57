import re
import uuid
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.forms import model_to_dict

from dashboard.background.models import Leased
from dashboard.background.registry import Work
from dashboard.inventory.models import Node, Source
from scheduler_core.model.node import Gpu
from scheduler_core.model.node_templates import node_template as core
from scheduler_core.model.node_templates import node_types as core_types
from scheduler_core.model.requests.field_types import MAX_CPUS, MAX_GIB, MAX_GPUS, MAX_TEXT_CHARACTERS
from scheduler_core.providers.tenancy import Place

_NAME_HELP = "Lower-case letters, digits and hyphens, starting with a letter."


def validate_name(name: str) -> None:
    try:
        core.check_name(name)
    except ValueError as error:
        raise ValidationError(f"The name {error}.") from None


def _between(least: float, most: float) -> list[Any]:
    return [MinValueValidator(least), MaxValueValidator(most)]


def _name() -> "models.CharField[str, str]":
    return models.CharField(max_length=63, unique=True, validators=[validate_name], help_text=_NAME_HELP)


class NodeType(models.Model):
    name = _name()
    cpus = models.PositiveIntegerField("CPUs", validators=_between(1, MAX_CPUS))
    memory_gib = models.FloatField(
        "memory (GiB)",
        validators=_between(0.001, MAX_GIB),
        help_text="Servers report a little less than is installed, so round down what the Nodes page shows.",
    )
    disk_gib = models.FloatField(
        "disk (GiB)", default=0, validators=_between(0, MAX_GIB), help_text="Built in. 0 sets no condition."
    )
    max_machines = models.PositiveIntegerField(
        "most machines", null=True, blank=True, validators=_between(1, 1_000_000), help_text="Empty for no limit."
    )
    allows_overcommit = models.BooleanField("allows CPU overcommit", default=True)
    ssd_counts = models.CharField(
        "local SSD counts",
        max_length=63,
        blank=True,
        validators=[RegexValidator(r"\A[1-9]\d{0,2}([ ,;]+[1-9]\d{0,2})*\Z", "Give whole numbers, such as 16, 24.")],
        help_text=f"How many SSDs of {core.SSD_GIB} GB a template may add, such as 16, 24. Empty for none.",
    )
    gpus_optional = models.BooleanField(
        "GPUs are optional", default=False, help_text="Otherwise a template that names no GPUs gets the first below."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def as_core(self) -> core_types.NodeType:
        return core_types.NodeType(
            self.name,
            self.cpus,
            self.memory_gib,
            self.disk_gib,
            self.max_machines,
            tuple(row.as_core() for row in self.gpu_sets.all()),
            self.gpus_optional,
            tuple(map(int, re.findall(r"\d+", self.ssd_counts))),
            self.allows_overcommit,
        )


class NodeTypeGpus(models.Model):
    node_type = models.ForeignKey(NodeType, models.CASCADE, related_name="gpu_sets")
    model = models.CharField(max_length=63, help_text="Such as A100 or nvidia-tesla-t4.")
    count = models.PositiveSmallIntegerField(validators=_between(1, MAX_GPUS))
    memory_gib = models.FloatField("memory each (GiB)", null=True, blank=True, validators=_between(0.001, MAX_GIB))

    class Meta:
        ordering = ["id"]
        verbose_name, verbose_name_plural = "choice of GPUs", "GPUs (a node has one of these choices)"

    def __str__(self) -> str:
        return f"{self.count} × {self.model}"

    def as_core(self) -> core_types.GpuSet:
        return core_types.GpuSet(Gpu(self.model, memory_gib=self.memory_gib), self.count)


class Status(models.TextChoices):
    CREATING = "CREATING"
    READY = "READY"
    RESIZING = "RESIZING"
    DELETING = "DELETING"
    INVALID = "INVALID"  # its provider refused to make it


UNDER_WAY = (Status.CREATING, Status.RESIZING, Status.DELETING)


class Mirrored(models.Model):
    """A template or group that a source's provider may hold too. See `provider_changes` and `provider_survey`."""

    status = models.CharField(max_length=10, choices=Status, default=Status.READY, editable=False)
    problem = models.TextField(blank=True, default="", editable=False)
    # Where it is, committed before the first call. Without a name, nothing there is this row's to change.
    native_project = models.TextField(blank=True, default="", editable=False)
    native_area = models.TextField(blank=True, default="", editable=False)
    native_name = models.TextField(blank=True, default="", editable=False)
    token = models.UUIDField(null=True, editable=False)  # of the change that is under way
    changed_at = models.DateTimeField(null=True, editable=False)  # when our last change there ended
    imported = models.BooleanField(default=False, editable=False)

    class Meta:
        abstract = True

    @property
    def place(self) -> Place:
        return Place(self.native_area, self.native_name)

    def begin(self, status: Status) -> None:
        self.status, self.token, self.problem = status, uuid.uuid4(), ""


class NodeTemplate(Mirrored):
    """Written only through `node_templates`."""

    class Overcommit(models.TextChoices):
        NONE = "NONE", "Off"
        ENABLED = "ENABLED", "On"

    class Binding(models.TextChoices):
        ANY = "RESTART_NODE_ON_ANY_SERVER", "Any node of the group"
        MINIMAL = "RESTART_NODE_ON_MINIMAL_SERVERS", "Wait for the same node"

    name = _name()
    description = models.TextField(max_length=2048, blank=True)
    project = models.CharField("Google Cloud project", max_length=63, blank=True)
    region = models.CharField(max_length=63, blank=True, help_text="Empty for any.")
    node_type = models.ForeignKey(NodeType, models.PROTECT, related_name="templates")
    # With any of these, `node_type` is what they resolved to.
    least_cpus = models.CharField("CPUs, at least", max_length=63, blank=True)
    least_memory = models.CharField("memory, at least (GiB)", max_length=63, blank=True)
    least_local_ssd = models.CharField("local SSD, at least (GiB)", max_length=63, blank=True)
    cpu_overcommit_type = models.CharField(
        "CPU overcommit",
        max_length=10,
        choices=Overcommit,
        default=Overcommit.NONE,
        help_text="Machines count as their minimum CPUs, so a node takes up to twice its own.",
    )
    server_binding = models.CharField(
        max_length=40,
        choices=Binding,
        default=Binding.ANY,
        help_text="Where machines run again after maintenance or a failure.",
    )
    request_id = models.UUIDField(null=True, unique=True, editable=False)
    source = models.ForeignKey(Source, models.SET_NULL, null=True, editable=False, related_name="node_templates")
    created_at = models.DateTimeField("created", auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_at_provider(self) -> bool:
        return bool(self.source_id and self.native_name)

    def document(self) -> dict[str, Any]:
        """Its fields as the API takes them."""
        least = {"cpus": self.least_cpus, "memory": self.least_memory, "local_ssd": self.least_local_ssd}
        flexibility = {name: amount for name, amount in least.items() if amount}
        return {
            "name": self.name,
            "description": self.description,
            "project": self.project,
            "region": self.region,
            "node_type": "" if flexibility else self.node_type.name,
            "node_type_flexibility": flexibility or None,
            "node_affinity_labels": {label.key: label.value for label in self.labels.all()},
            "accelerators": [model_to_dict(it, list(core.Accelerator.model_fields)) for it in self.accelerators.all()],
            "disks": [model_to_dict(it, list(core.Disk.model_fields)) for it in self.disks.all()],
            "cpu_overcommit_type": self.cpu_overcommit_type,
            "server_binding": {"type": self.server_binding},
            "request_id": self.request_id and str(self.request_id),
        }

    def as_core(self) -> core.NodeTemplate:
        return core.NodeTemplate.model_validate(self.document())


class NodeTemplateLabel(models.Model):
    template = models.ForeignKey(NodeTemplate, models.CASCADE, related_name="labels")
    key = models.CharField(max_length=MAX_TEXT_CHARACTERS)
    value = models.CharField(max_length=MAX_TEXT_CHARACTERS, blank=True)

    class Meta:
        ordering = ["id"]
        unique_together = [("template", "key")]  # unlike a constraint, an inline checks this among its own rows
        verbose_name, verbose_name_plural = "label", "node affinity labels"

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


class NodeTemplateAccelerator(models.Model):
    template = models.ForeignKey(NodeTemplate, models.CASCADE, related_name="accelerators")
    accelerator_type = models.CharField("type", max_length=63, help_text="One that the node type takes, such as T4.")
    accelerator_count = models.PositiveSmallIntegerField("count")

    class Meta:
        verbose_name = "accelerator"

    def __str__(self) -> str:
        return f"{self.accelerator_count} × {self.accelerator_type}"


class NodeTemplateDisk(models.Model):
    template = models.ForeignKey(NodeTemplate, models.CASCADE, related_name="disks")
    disk_type = models.CharField("type", max_length=63, choices=[("local-ssd", "Local SSD")], default="local-ssd")
    disk_count = models.PositiveSmallIntegerField("count")
    disk_size_gb = models.PositiveIntegerField("size (GB)", default=core.SSD_GIB)

    class Meta:
        verbose_name = "disk"

    def __str__(self) -> str:
        return f"{self.disk_count} × {self.disk_size_gb} GB"


def protect_unless_imported(collector: Any, field: Any, groups: Any, using: str) -> None:
    """Disconnecting a source forgets the groups that were only found there, and never one that we had it bill for."""
    if own := groups.filter(imported=False):
        models.PROTECT(collector, field, own, using)
    models.CASCADE(collector, field, groups, using)


class NodeGroup(Mirrored):
    """Written only through `node_groups`."""

    name = _name()
    node_template = models.ForeignKey(NodeTemplate, models.PROTECT, related_name="groups")
    source = models.ForeignKey(Source, protect_unless_imported, related_name="node_groups")
    makes_nodes = models.BooleanField(editable=False)  # otherwise it adopts them
    # Where its provider makes the nodes: how many it has or is to have, whether or not they have been read yet.
    billed_nodes = models.PositiveIntegerField(null=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_billed(self) -> bool:
        return self.billed_nodes is not None

    def node_ids(self) -> set[int]:
        return set(self.members.values_list("node", flat=True))

    def nodes(self) -> models.QuerySet[Node]:
        return Node.objects.filter(pk__in=self.members.values("node")).order_by("pk")


class NodeGroupMember(models.Model):
    group = models.ForeignKey(NodeGroup, models.CASCADE, related_name="members")
    # A source outlasts its groups. A cascade would make Django load every node in order to delete a source.
    node = models.OneToOneField(Node, models.DO_NOTHING, related_name="+")

    class Meta:
        verbose_name = "membership"

    def __str__(self) -> str:
        return self.node.name


class ProviderWatch(Leased):
    """Lets one worker at a time change and survey a source's templates and groups."""

    source = models.OneToOneField(Source, models.CASCADE, related_name="provider_watch")
    surveyed_for = models.DateTimeField(null=True)  # the source's `synced_at`, as of the last survey
    problem = models.TextField(blank=True)

    TASK = "tend_node_groups"
    LOADED_WITH = ("source",)

    def __str__(self) -> str:
        return self.source.name

    def work(self) -> Work:
        return self.source.work()
