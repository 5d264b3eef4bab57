"""From what a caller gave, and the template it names, to one checked request in canonical spelling."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import gpu_name
from scheduler_core.model.kinds import KIND_FACTS, facts_of
from scheduler_core.model.requests.layers import ENV, GPU_MODELS, SPELLINGS, Layer, read_layer
from scheduler_core.model.requests.locks import canonical_locks, check_locks, size_lock
from scheduler_core.model.requests.parsing import parse_request
from scheduler_core.model.requests.paths import nest
from scheduler_core.model.requests.request import Request, SizedRequest, SizeLock
from scheduler_core.model.requests.scheduling import check_scheduling
from scheduler_core.model.requests.sizes import GPU, TYPE, Size
from scheduler_core.model.ssh_keys import public_key_of

_KEY = "machine.ssh_private"
_IDLE = "scheduling.idle_timeout"


@dataclass(frozen=True, slots=True)
class Template:
    name: str
    request: Mapping[str, Any]
    locked: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Resolved:
    request: Request  # merged, canonical, and without the private key and the variables
    ssh_public: str | None
    size: Size | None  # the generic size, while the resources are still that size's
    locked: frozenset[str]  # canonical paths
    _given: Layer = field(repr=False)
    _base: Layer = field(repr=False)
    _merged: Layer = field(repr=False)
    # Secrets, which no document of the request holds.
    env: Mapping[str, str] = field(repr=False)
    given_env: Mapping[str, str] = field(repr=False)  # without the template's

    def document(self) -> dict[str, Any]:
        """The request as JSON, without empty fields. It holds the start-up script. `parse_request` reads it back."""
        return nest(self._merged.values)

    def stored(self) -> dict[str, Any]:
        """The document with its generic size and its lock as they are now. `SizedRequest` reads it back."""
        beside: dict[str, Any] = {
            "size": self.size and asdict(self.size),
            "size_lock": size_lock(self.locked, self._base),
        }
        beside["suggests_idle_stop"] = _suggests_idle_stop(self.locked, self._base, self._merged)
        return self.document() | {name: value for name, value in beside.items() if value}

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """What was given, with these canonical fields changed (None removes one), fit to be sent again."""
        values = dict(self._given.written)
        spellings = {name for name in SPELLINGS.keys() & values.keys() if changes.keys() & SPELLINGS[name]}
        if TYPE in changes or spellings & {TYPE, GPU}:
            spellings |= {TYPE, GPU}
        for name in spellings:
            values.pop(name, None)
        values |= {path: self._merged.values.get(path) for name in spellings for path in SPELLINGS[name]}
        values |= changes
        # A null is worth sending only where it clears something of the template's.
        clears = self._base.values.keys() | (SPELLINGS.keys() - spellings if self._base.values else set())
        return nest({path: value for path, value in values.items() if value is not None or path in clears})


def resolve(given: Mapping[str, Any], template: Template | None, sizes: Mapping[str, Size]) -> Resolved:
    """Raises InvalidInput, or LockedField for a change that the template forbids. Sizes are by lower-case name."""
    layer = read_layer(given, sizes)
    base, locked = Layer(), frozenset[str]()
    if template:
        base, locked = _template_layer(template, sizes), canonical_locks(template.locked)
        layer.written["template"] = layer.values["template"] = template.name
    merged = layer.over(base)
    if template:
        check_locks(template.name, locked, base, merged)
    private_key = merged.values.pop(_KEY, None)
    env, given_env = merged.values.pop(ENV, {}), layer.values.get(ENV) or {}
    for secret in (_KEY, *([ENV] if given_env else [])):  # a null that clears the template's variables is no secret
        layer.written.pop(secret, None)
        layer.values.pop(secret, None)
    request = parse_request(nest(merged.values))
    check_scheduling(request, spelt_as=merged.spelt_as)
    _check_image(request)
    _check_gpu_is_sold(request, merged.spelt_as.get(GPU_MODELS, GPU_MODELS))
    lock, suggests = size_lock(locked, base), _suggests_idle_stop(locked, base, merged)
    if merged.size or lock or suggests:
        beside: dict[str, Any] = {"size": merged.size, "size_lock": lock and SizeLock.model_validate(lock)}
        beside["suggests_idle_stop"] = suggests
        request = SizedRequest.model_construct(request.model_fields_set, **dict(request), **beside)
    return Resolved(request, _public_key(private_key), merged.size, locked, layer, base, merged, env, given_env)


def _suggests_idle_stop(locked: frozenset[str], base: Layer, merged: Layer) -> bool:
    return _IDLE not in locked and _IDLE in base.values and base.values[_IDLE] == merged.values.get(_IDLE)


def _template_layer(template: Template, sizes: Mapping[str, Size]) -> Layer:
    layer = read_layer(template.request, sizes).over(Layer())
    if _KEY in layer.values:
        raise InvalidInput(f"A template cannot hold {_KEY}: each user logs in with their own keys.", _KEY)
    if "template" in layer.values:
        raise InvalidInput("A template cannot name another template. Duplicate that one instead.", "template")
    return layer


def _check_image(request: Request) -> None:
    if not facts_of(request.machine.cloud).searches_images and re.search(r"[ ()*?]", request.machine.image or ""):
        clouds = " or ".join(kind for kind, facts in KIND_FACTS.items() if facts.searches_images)
        message = f"machine.image may hold spaces, brackets and wildcards only when machine.cloud is {clouds}."
        raise InvalidInput(message, "machine.image")


def _check_gpu_is_sold(request: Request, path: str) -> None:
    cloud, families = request.machine.cloud, {gpu_name(model).family for model in request.resources.gpu_models or ()}
    if families == {"K80"} and facts_of(cloud).retired_k80:
        raise InvalidInput(f"{path} asks for a K80, which {cloud} has retired. The T4 takes its place.", path)


def _public_key(private_key: str | None) -> str | None:
    try:
        return public_key_of(private_key) if private_key else None
    except InvalidInput as error:
        raise InvalidInput(f"{_KEY}: {error}", _KEY) from None
