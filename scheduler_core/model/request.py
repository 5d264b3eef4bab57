"""The request: one object for the composer, saved queries, templates and the API."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Policy = Literal["headroom", "cheapest", "spread", "first_fit"]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Resources(Part):
    cpus: float | None = None
    memory_gib: float | None = None
    disk_gib: float | None = None
    gpus: float | None = None
    gpu_models: list[str] | None = None
    gpu_memory_gib: float | None = None


class Filters(Part):
    sources: list[str] | None = None
    max_usd_per_hour: float | None = None
    certification_type: str | None = None
    city: str | None = None
    country: str | None = None
    dedicated: bool | None = None
    domain: bool | None = None
    farm_ids: list[int] | None = None
    farm_name: str | None = None
    free_ips: int | None = None
    gpu_available: bool | None = None
    gpu_device_id: str | None = None
    gpu_device_name: str | None = None
    gpu_vendor_id: str | None = None
    gpu_vendor_name: str | None = None
    has_gpu: bool | None = None
    hru: float | None = None
    ipv4: bool | None = None
    ipv6: bool | None = None
    mru: float | None = None
    node_id: int | None = None
    rentable: bool | None = None
    rented: bool | None = None
    sru: float | None = None
    twin_id: int | None = None
    wireguard: bool | None = None
    ygg: bool | None = None


class Hints(Part):
    additional_properties: dict[str, str] | None = None
    build_near_host_ip: str | None = None
    different_hosts: list[str] | None = None
    group: str | None = None
    queries: list[Any] | None = None
    same_hosts: list[str] | None = None
    target_cell: str | None = None


class NodeAffinity(Part):
    key: str
    operator: Literal["IN", "NOT_IN"]
    values: list[str]


class Scheduling(Part):
    automatic_restart: bool | None = None
    instance_termination_action: Literal["STOP", "DELETE"] | None = None
    max_run_duration: float | None = None  # seconds
    min_node_cpus: int | None = None
    node_affinities: list[NodeAffinity] | None = None
    on_host_maintenance: Literal["MIGRATE", "TERMINATE"] | None = None
    preemptible: bool | None = None
    provisioning_model: Literal["STANDARD", "SPOT"] | None = None


class Timeouts(Part):
    create: float | None = None  # seconds
    delete: float | None = None


class MachineOptions(Part):
    aws_security_group: str | None = None
    aws_subnet_id: str | None = None
    cloud: str | None = None
    image: str | None = None
    instance_gpu: str | None = None
    instance_hdd_size: float | None = None
    instance_permission_set: str | None = None
    instance_type: str | None = None
    kubernetes_node_selector: dict[str, str] | None = None
    machine_id: str | None = None
    metadata: dict[str, str] | None = None
    name: str | None = None
    region: str | None = None
    spot: bool | None = None
    spot_price: float | None = None
    ssh_private: str | None = None
    startup_script: str | None = None
    timeouts: Timeouts | None = None


class Request(Part):
    template: str | None = None
    resources: Resources = Resources()
    filters: Filters = Filters()
    hints: Hints = Hints()
    scheduling: Scheduling = Scheduling()
    machine: MachineOptions = MachineOptions()
    policy: Policy | None = None
