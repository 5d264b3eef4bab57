"""The parts of Kubernetes' nodes and pods that bear on what is free, whether from its API or from a file."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.records import Fault, quote

GIB = 2**30
MAX_LABELS = 1000
_QUANTITY = re.compile(r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE]([-+]?[0-9]{1,2})|([a-zA-Z]{0,2}))")
_FACTORS = (
    {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
    | {prefix: 1e3**power for power, prefix in enumerate("kMGTPE", 1)}
    | {f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPE", 1)}
)


def quantity(written: object) -> float:
    """Unlike in a table, G is decimal here and m is a thousandth."""
    found = _QUANTITY.fullmatch(str(written).strip())
    if not found or (factor := _FACTORS.get(found[3] or "")) is None:
        raise ValueError("is not a Kubernetes quantity, such as 500m or 16Gi")
    return min(float(f"{found[1]}e{found[2] or 0}") * factor, 2.0**63)  # where Kubernetes caps it too


Amounts = dict[str, Annotated[float, BeforeValidator(quantity)]]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=317, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
# A pod whose node's name was mistyped would hold nothing, and its capacity would look free.
NodeName = Annotated[str, StringConstraints(max_length=253, pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$|^$")]


class _KubeModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class NodeMetadata(_KubeModel):
    name: Annotated[NodeName, Field(min_length=1)]
    labels: Annotated[dict[Line, Line], Field(max_length=MAX_LABELS)] = {}
    annotations: dict[str, Any] = {}


class Taint(_KubeModel):
    key: Line
    value: Line = ""
    effect: Line = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class NodeSpec(_KubeModel):
    unschedulable: bool = False
    taints: list[Taint] = []


class KubeCondition(_KubeModel):
    type: str
    status: str


class Address(_KubeModel):
    type: str
    address: Line


class NodeState(_KubeModel):
    capacity: Amounts = {}
    allocatable: Amounts = {}
    conditions: list[KubeCondition] = []
    addresses: list[Address] = []


class KubeNode(_KubeModel):
    metadata: NodeMetadata
    spec: NodeSpec = NodeSpec()
    status: NodeState = NodeState()

    @property
    def address(self) -> str | None:
        by_type = {entry.type: entry.address for entry in reversed(self.status.addresses)}
        return by_type.get("InternalIP") or by_type.get("ExternalIP")


class PodMetadata(_KubeModel):
    name: Line
    namespace: Line = "default"
    uid: Line = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class KubeResources(_KubeModel):
    requests: Amounts = {}
    limits: Amounts = {}


class KubeContainer(_KubeModel):
    name: str = ""
    resources: KubeResources = KubeResources()
    restart_policy: str = ""
    allocated_resources: Amounts = {}  # in a container's status only


class PodSpec(_KubeModel):
    node_name: NodeName = ""
    containers: list[KubeContainer] = []
    init_containers: list[KubeContainer] = []
    overhead: Amounts = {}
    resources: KubeResources = KubeResources()


class PodState(_KubeModel):
    phase: str = ""
    nominated_node_name: NodeName = ""
    container_statuses: list[KubeContainer] = []
    init_container_statuses: list[KubeContainer] = []


class KubePod(_KubeModel):
    metadata: PodMetadata
    spec: PodSpec = PodSpec()
    status: PodState = PodState()


Object = TypeVar("Object", KubeNode, KubePod)


def parsed(model: type[Object], document: object, place: str, faults: Faults) -> Object | None:
    """None for one with faults."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        for detail in error.errors(include_url=False):
            faults.add(_fault(detail, place))
        return None


def _fault(detail: ErrorDetails, place: str) -> Fault:
    keys = [quote(part).strip('"') for part in detail["loc"]]
    path = ".".join([place, *keys])
    if detail["type"] == "missing":
        return Fault(path, "is missing", headings=keys, place=place)
    problem = detail["ctx"]["error"] if detail["type"] == "value_error" else "is not what Kubernetes writes there"
    value = quote(detail["input"])
    return Fault(f"{path}: {value}", str(problem), headings=keys, place=place, value=value)
