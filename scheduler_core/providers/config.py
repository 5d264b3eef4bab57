"""What the settings of all source kinds share. The Sources page draws its forms from these models.

A field is text, a number, a flag, a `Literal`, a list of text, or a `SecretStr`, which is encrypted and never shown.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.tags import TAG_PREFIX

MAX_ITEMS = 1000
# As `json_schema_extra`: the field is a pasted file, or is shown only under "More settings".
PASTED: dict[str, Any] = {"pasted": True}
RARE: dict[str, Any] = {"rare": True}
# Fields of `machine` that mean something on some kinds only.
PARTICULAR_FIELDS = ("aws_security_group", "aws_subnet_id", "instance_permission_set", "spot_price")

WEB_ADDRESS = r"(?i)https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(/[\w./~%-]*)?"
_HOST = r"\w[\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*"
_JUMP = r"(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?"


def split_on(separators: str, given: Any) -> Any:
    """Text, or a list of texts, as distinct items. Anything else is left for pydantic to refuse."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return given
    items = (item for text in texts for item in re.split(separators, text))
    return tuple(dict.fromkeys(filter(None, map(str.strip, items))))


def is_among(name: str, patterns: Sequence[str]) -> bool:
    """In any letter case, with * for any text. With no patterns, every name is."""
    return not patterns or any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if text and not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Words = Annotated[tuple[str, ...], BeforeValidator(partial(split_on, r"[\s,;]+")), Field(max_length=MAX_ITEMS)]
Lines = Annotated[tuple[str, ...], BeforeValidator(partial(split_on, r"[\r\n]+")), Field(max_length=MAX_ITEMS)]
HostName = Annotated[str, _matching(_HOST, "Enter a host name or an IP address, with no port or user name.")]
JumpHost = Annotated[
    str,
    _matching(_JUMP, "Enter a host as ssh -J takes it, such as gate.example.org or lab@gate.example.org:2222."),
    Field(title="Jump host", description="People's ssh lines go through this host. Empty for none."),
]
DefaultCpus = Annotated[
    float,
    Field(
        gt=0,
        title="Default CPUs",
        description="Held by a machine whose request leaves CPUs out.",
        json_schema_extra=RARE,
    ),
]
DefaultMemoryGib = Annotated[
    float,
    Field(
        gt=0,
        title="Default memory (GiB)",
        description="Held by a machine whose request leaves memory out.",
        json_schema_extra=RARE,
    ),
]
WebAddress = Annotated[
    str,
    _matching(
        WEB_ADDRESS,
        "Enter an address that starts with https:// or http://, with no user name, password or query.",
    ),
    AfterValidator(lambda address: address.rstrip("/")),
]


class SourceConfig(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        str_max_length=200_000,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    # Those of PARTICULAR_FIELDS that are refused by name, since they mean nothing on this kind.
    meaningless: ClassVar[tuple[str, ...]] = PARTICULAR_FIELDS

    @property
    def reads_itself(self) -> bool:
        """False where these settings leave the source to be filled from a file."""
        return True

    def secret_texts(self) -> Iterator[str]:
        """Whatever must be struck from an error or a log. A kind adds the secrets inside a pasted file."""
        return (value.get_secret_value() for _, value in self if isinstance(value, SecretStr))

    def home_of(self, node_name: str) -> str | None:
        """Which host, cluster or account holds a machine on this node, or None if these settings do not reach it.

        It cannot change while there is such a machine. Only a kind with one home for all nodes has one for the name "".
        """
        return ""

    def member_values(self, field: str) -> Sequence[str]:
        """What members may give for this field of `machine`, which hands a machine rights or a network."""
        return ()

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        """Raise InvalidInput, naming the field, for what this source cannot do. Quick, and without any call."""
        for name in self.meaningless:
            if getattr(request.machine, name) is not None:
                raise InvalidInput(f"machine.{name} has no meaning on this kind of source.", f"machine.{name}")
        if any(key.lower().startswith(TAG_PREFIX) for key in request.machine.metadata or ()):
            message = f"machine.metadata: keys that start with {TAG_PREFIX} mark Nodeyard's own machines."
            raise InvalidInput(message, "machine.metadata")
