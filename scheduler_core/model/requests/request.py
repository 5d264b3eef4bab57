"""The request: one object for the composer, saved queries, templates and the API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from scheduler_core.model.kinds import KIND_FACTS
from scheduler_core.model.requests.apps import Apps
from scheduler_core.model.requests.env import Env
from scheduler_core.model.requests.field_types import (
    LOWER_CASE,
    UPPER_CASE,
    Cpus,
    Gib,
    Gpus,
    IdleTimeout,
    Image,
    Labels,
    LongText,
    Name,
    NoticePeriod,
    Script,
    Several,
    Subnet,
    Text,
    TimeLimit,
    Timeout,
    Usd,
    Uuid,
    Whole,
)
from scheduler_core.model.requests.query import parse_query
from scheduler_core.model.requests.sizes import Size

Policy = Literal["headroom", "cheapest", "spread", "first_fit"]

CLOUDS = tuple(KIND_FACTS)
_CLOUD_ALIASES = {facts.short_name: kind for kind, facts in KIND_FACTS.items() if facts.short_name}
INFER = "infer"  # as a value of the node selector, it stands for the GPU's model
# On OpenStack's wire these would overwrite a named hint.
_RESERVED_HINTS = frozenset(
    {"group", "same_host", "different_host", "query", "build_near_host_ip", "cidr", "target_cell", "different_cell"}
)
_MAX_FIELDS = 100
# Marks a field that the platform of its part lacks, so that an export does not give it to that platform.
OURS = object()


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_null(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, Mapping):
            return data
        if len(data) > _MAX_FIELDS:
            raise ValueError(f"must have at most {_MAX_FIELDS} fields")
        return {name: None if isinstance(value, str) and not value.strip() else value for name, value in data.items()}

    @classmethod
    def platform_fields(cls) -> tuple[str, ...]:
        return tuple(name for name, field in cls.model_fields.items() if OURS not in field.metadata)


class Resources(Part):
    cpus: Cpus | None = None
    memory_gib: Gib | None = None
    disk_gib: Gib | None = None
    gpus: Gpus | None = None
    gpu_models: Several[Text] | None = None
    gpu_memory_gib: Gib | None = None


class Filters(Part):
    sources: Annotated[Several[Text] | None, OURS] = None
    max_usd_per_hour: Annotated[Usd | None, OURS] = None
    certification_type: Text | None = None
    city: Text | None = None
    country: Text | None = None
    dedicated: bool | None = None
    domain: bool | None = None
    farm_ids: Several[Whole] | None = None
    farm_name: Text | None = None
    free_ips: Whole | None = None
    gpu_available: bool | None = None
    gpu_device_id: Text | None = None
    gpu_device_name: Text | None = None
    gpu_vendor_id: Text | None = None
    gpu_vendor_name: Text | None = None
    has_gpu: bool | None = None
    hru: Gib | None = None
    ipv4: bool | None = None
    ipv6: bool | None = None
    mru: Gib | None = None
    node_id: Whole | None = None
    rentable: bool | None = None
    rented: bool | None = None
    sru: Gib | None = None
    twin_id: Whole | None = None
    wireguard: bool | None = None
    ygg: bool | None = None


class Hints(Part):
    additional_properties: Labels | None = None
    build_near_host_ip: Subnet | None = None
    different_hosts: Several[Uuid] | None = None
    group: Uuid | None = None
    queries: list[Any] | None = None
    same_hosts: Several[Uuid] | None = None
    target_cell: Text | None = None

    @field_validator("additional_properties")
    @classmethod
    def _no_reserved_key(cls, properties: dict[str, str] | None) -> dict[str, str] | None:
        if reserved := _RESERVED_HINTS.intersection(key.lower() for key in properties or ()):
            raise ValueError(f"must not hold the key {min(reserved)}, which OpenStack keeps for a hint of its own")
        return properties

    @field_validator("queries")
    @classmethod
    def _is_a_query(cls, query: list[Any] | None) -> list[Any] | None:
        if query:
            parse_query(query)
        return query


class NodeAffinity(Part):
    key: Text
    operator: Annotated[Literal["IN", "NOT_IN"], UPPER_CASE]
    values: Annotated[Several[Text], Field(min_length=1)]


class Scheduling(Part):
    automatic_restart: bool | None = None
    idle_timeout: Annotated[IdleTimeout | None, OURS] = None  # seconds
    instance_termination_action: Annotated[Literal["STOP", "DELETE"], UPPER_CASE] | None = None
    max_run_duration: TimeLimit | None = None  # seconds
    min_node_cpus: Whole | None = None
    node_affinities: Several[NodeAffinity] | None = None
    notice: Annotated[NoticePeriod | None, OURS] = None  # seconds
    on_host_maintenance: Annotated[Literal["MIGRATE", "TERMINATE"], UPPER_CASE] | None = None
    preemptible: bool | None = None
    provisioning_model: Annotated[Literal["STANDARD", "SPOT"], UPPER_CASE] | None = None

    @property
    def asks_for_a_group(self) -> bool:
        """Only an IN affinity opens the nodes of a node group."""
        return any(rule.operator == "IN" for rule in self.node_affinities or ())


class Timeouts(Part):
    create: Timeout | None = None  # seconds
    delete: Timeout | None = None


class MachineOptions(Part):
    apps: Annotated[Apps | None, OURS] = None
    aws_security_group: Text | None = None
    aws_subnet_id: Text | None = None
    cloud: Text | None = None
    command: Annotated[Script | None, OURS] = Field(default=None, repr=False)
    env: Annotated[Env | None, OURS] = Field(default=None, repr=False)
    image: Image | None = None
    instance_gpu: Text | None = None
    instance_hdd_size: Gib | None = None
    instance_permission_set: LongText | None = None
    instance_type: Text | None = None
    kubernetes_node_selector: Labels | None = None
    machine_id: Text | None = None
    metadata: Labels | None = None
    name: Name | None = None
    region: Text | None = None
    spot: bool | None = None
    spot_price: Usd | None = None
    ssh_private: str | None = Field(default=None, repr=False)
    startup_script: Script | None = Field(default=None, repr=False)
    timeouts: Timeouts | None = None

    @property
    def node_selector(self) -> dict[str, str]:
        """The labels that it asks for. The GPU's model is a requirement of its own."""
        return {key: value for key, value in (self.kubernetes_node_selector or {}).items() if value != INFER}

    @field_validator("cloud")
    @classmethod
    def _is_a_source_kind(cls, cloud: str | None) -> str | None:
        if cloud is None:
            return None
        kind = _CLOUD_ALIASES.get(cloud.lower(), cloud.lower())
        if kind not in CLOUDS:
            raise ValueError(f"must be a kind of source: {', '.join(CLOUDS)}. A source's name goes in filters.sources")
        return kind

    @field_validator("spot_price", mode="before")
    @classmethod
    def _minus_one_is_no_ceiling(cls, price: Any) -> Any:
        return None if price in (-1, "-1") else price


class Request(Part):
    template: Name | None = None
    resources: Resources = Resources()
    filters: Filters = Filters()
    hints: Hints = Hints()
    scheduling: Scheduling = Scheduling()
    machine: MachineOptions = MachineOptions()
    policy: Annotated[Policy, LOWER_CASE] | None = None


@dataclass(frozen=True, slots=True)
class ShownOffer:
    """The offer that a button stood beside. Any zone that sells it will do, as one may be full."""

    source: str
    instance_type: str
    gpus: int
    gpu_model: str
    region: str = ""  # empty for any


class SizeLock(Part):
    fields: frozenset[str]  # of `resources`
    template: "SizedRequest"  # alone, and without what has no bearing on its hardware


class SizedRequest(Request):
    """A resolved request, with what else decides its hardware. No caller can give these fields."""

    size: Size | None = Field(default=None, exclude=True)  # the generic size that its resources came from
    size_lock: SizeLock | None = Field(default=None, exclude=True)
    shown_offer: ShownOffer | None = Field(default=None, exclude=True)
    suggests_idle_stop: bool = Field(default=False, exclude=True)  # its idle_timeout is its template's, and not locked


SizeLock.model_rebuild()


def size_of(request: Request) -> Size | None:
    return request.size if isinstance(request, SizedRequest) else None


def size_lock_of(request: Request) -> SizeLock | None:
    return request.size_lock if isinstance(request, SizedRequest) else None


def shown_offer_of(request: Request) -> ShownOffer | None:
    return request.shown_offer if isinstance(request, SizedRequest) else None


def insists_on_idle_stop(request: Request) -> bool:
    """A template's mere default must not keep a launch from the sources that cannot honour it."""
    is_suggested = isinstance(request, SizedRequest) and request.suggests_idle_stop
    return bool(request.scheduling.idle_timeout) and not is_suggested


def named_sources(request: Request) -> set[str]:
    """In lower case. A button's offer names its source."""
    shown = shown_offer_of(request)
    return {name.casefold() for name in ([shown.source] if shown else request.filters.sources or ())}
