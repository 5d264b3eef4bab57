"""A node template's fields, each checked by itself. `node_types` checks how they go together."""

import re
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from scheduler_core.model.node import RESERVED_LABEL_PREFIX
from scheduler_core.model.numbers import NO_UNITS, SIZE_UNITS, AmbiguousNumber, BadNumber, Units, read_number
from scheduler_core.model.requests.field_types import (
    MAX_GPUS,
    NUMERIC,
    UPPER_CASE,
    Labels,
    Name,
    Several,
    Text,
    Uuid,
    Whole,
)

SSD_GIB = 375  # the only size of local SSD that Compute Engine attaches to a node


def check_name(name: str) -> str:
    """An RFC 1035 label. Raises ValueError."""
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError(
            "must be 1 to 63 lower-case letters, digits or hyphens, starting with a letter and not ending in a hyphen"
        )
    return name


def least(amount: str | None) -> float:
    """The figure that a field of `node_type_flexibility` stands for: CPUs, or GiB."""
    return read_number(amount, SIZE_UNITS) if amount and amount.lower() != "any" else 0


def _amount(rule: str, units: Units, *, whole: bool = False) -> AfterValidator:
    """It stays text, as Compute Engine has it."""

    def check(text: str) -> str:
        try:
            if text.lower() == "any" or read_number(text, units, whole=whole) >= 0:
                return text
        except AmbiguousNumber:
            raise
        except BadNumber:
            pass
        raise ValueError(f"must be {rule}, or any")

    return AfterValidator(check)


def _not_zero(request_id: str) -> str:
    if not UUID(request_id).int:
        raise ValueError("must not be the zero UUID")
    return request_id


def _not_reserved(labels: dict[str, str]) -> dict[str, str]:
    if any(key.lower().startswith(RESERVED_LABEL_PREFIX) for key in labels):
        raise ValueError(f"must have no key that starts with {RESERVED_LABEL_PREFIX}, since those are built in")
    return labels


def _also_spelt(spellings: dict[str, str]) -> BeforeValidator:
    return BeforeValidator(lambda word: spellings.get(word, word) if isinstance(word, str) else word)


def _lower_case(text: Any) -> Any:
    return text.strip().lower() if isinstance(text, str) else text


ResourceName = Annotated[Text, AfterValidator(check_name)]
_Size = Annotated[
    Name,
    _amount("a number of GiB such as 640, a size such as 655360MB", SIZE_UNITS),
    BeforeValidator(lambda it: str(it) if type(it) is float else it),
]
# Validators run from the last to the first.
_Overcommit = Annotated[
    Literal["NONE", "ENABLED"], _also_spelt({"CPU_OVERCOMMIT_TYPE_UNSPECIFIED": "NONE"}), UPPER_CASE
]
_Binding = Annotated[
    Literal["RESTART_NODE_ON_ANY_SERVER", "RESTART_NODE_ON_MINIMAL_SERVERS"],
    _also_spelt(
        {
            "RESTART_NODE_ON_MINIMAL_SERVER": "RESTART_NODE_ON_MINIMAL_SERVERS",  # as Pulumi's reference has it
            "SERVER_BINDING_TYPE_UNSPECIFIED": "RESTART_NODE_ON_ANY_SERVER",
        }
    ),
    UPPER_CASE,
]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_the_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {
            name: field.default
            for name, field in cls.model_fields.items()
            if name in data and data[name] in (None, "", {}) and not field.is_required()
        }


class Flexibility(_Part):
    """The least that a node type must have."""

    cpus: Annotated[Name, _amount("a whole number", NO_UNITS, whole=True)] | None = None
    memory: _Size | None = None
    local_ssd: _Size | None = None


class Accelerator(_Part):
    accelerator_type: Annotated[Name, Field(min_length=1)]
    accelerator_count: Annotated[int, Field(ge=1, le=MAX_GPUS), NUMERIC]


class Disk(_Part):
    disk_type: Annotated[Literal["local-ssd"], BeforeValidator(_lower_case)] = "local-ssd"
    disk_count: Whole
    disk_size_gb: Whole = SSD_GIB


class ServerBinding(_Part):
    type: _Binding = "RESTART_NODE_ON_ANY_SERVER"


class NodeTemplateFields(_Part):
    """Every field, with none needed: what a change may give."""

    name: ResourceName | None = None
    description: Annotated[str, StringConstraints(max_length=2048, pattern=r"^[^\x00]*$")] = ""
    project: Name = ""
    region: Name = ""
    node_type: Annotated[Name, BeforeValidator(_lower_case)] = ""
    node_type_flexibility: Flexibility | None = None
    node_affinity_labels: Annotated[Labels, AfterValidator(_not_reserved)] = {}
    accelerators: Several[Accelerator] = []
    disks: Several[Disk] = []
    cpu_overcommit_type: _Overcommit = "NONE"
    server_binding: ServerBinding = ServerBinding()
    request_id: Annotated[Uuid, AfterValidator(_not_zero)] | None = None


class NodeTemplate(NodeTemplateFields):
    name: ResourceName
