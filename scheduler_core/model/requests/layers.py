"""One layer of a request (a template's, or the fields given beside it) in canonical spelling."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import model_matches
from scheduler_core.model.node import Gpu
from scheduler_core.model.requests.parsing import parse_values
from scheduler_core.model.requests.paths import nest, paths_under
from scheduler_core.model.requests.sizes import GPU, TYPE, Hardware, Size, read_hardware

GPUS, GPU_MODELS = "resources.gpus", "resources.gpu_models"
ENV = "machine.env"
# Spellings that say no more than one canonical field does.
SYNONYMS = {"machine.spot": "scheduling.provisioning_model", "machine.instance_hdd_size": "resources.disk_gib"}
# The canonical fields that each other spelling can set.
SPELLINGS: dict[str, tuple[str, ...]] = {
    **{spelling: (path,) for spelling, path in SYNONYMS.items()},
    TYPE: (TYPE, "resources.cpus", "resources.memory_gib", GPUS, GPU_MODELS),
    GPU: (GPUS, GPU_MODELS),
}
# Elsewhere zero and false set no condition; here they are a choice.
_ZERO_COUNTS = (
    "scheduling.notice",
    "machine.spot_price",
    "scheduling.automatic_restart",
    "scheduling.min_node_cpus",
    "scheduling.preemptible",
)


@dataclass(slots=True)
class Layer:
    written: dict[str, Any] = field(default_factory=dict)  # by path, as it was spelt
    values: dict[str, Any] = field(default_factory=dict)  # by canonical path; None clears the layer below
    spelt_as: dict[str, str] = field(default_factory=dict)  # the spelling that set a canonical path
    size: Size | None = None
    needs_gpu: bool = False  # it names a GPU model but no count: one, unless the layer below has a count

    def over(self, below: "Layer") -> "Layer":
        """The two merged field by field, with no None left in `values`."""
        # Giving a spelling again replaces all that it set below: `m` over `m+t4` has no GPU.
        kept = {path: value for path, value in below.values.items() if below.spelt_as.get(path) not in self.written}
        values = {path: value for path, value in (kept | self.values).items() if value is not None}
        if ENV in values:  # variable by variable, since whoever adds one may not know the values of a template's
            values[ENV] = (kept.get(ENV) or {}) | values[ENV]
        spelt_as = {path: name for path, name in below.spelt_as.items() if path in kept and path not in self.values}
        if self.needs_gpu and GPUS not in values:
            values[GPUS], spelt_as[GPUS] = 1, self.spelt_as[GPU_MODELS]
        size = next((size for size in (self.size, below.size) if size and _describes(size, values)), None)
        return Layer({}, values, spelt_as | self.spelt_as, size)


def read_layer(document: Any, sizes: Mapping[str, Size]) -> Layer:
    written = parse_values(document)
    for part in [name for name, value in document.items() if value is None]:
        written |= {path: None for path in paths_under(part) if path not in SPELLINGS}
    layer = Layer(written, {path: value for path, value in written.items() if path not in SPELLINGS})
    _spell_synonyms(layer)
    if TYPE in written or GPU in written:
        _spell_hardware(layer, read_hardware(written.get(TYPE), written.get(GPU), sizes))
    layer.values = {path: value if path in _ZERO_COUNTS else value or None for path, value in layer.values.items()}
    return layer


def without_synonyms(written: dict[str, Any]) -> dict[str, Any]:
    layer = Layer(written, {path: value for path, value in written.items() if path not in SYNONYMS})
    _spell_synonyms(layer)
    return layer.values


def _spell_synonyms(layer: Layer) -> None:
    for spelling, path in SYNONYMS.items():
        if spelling in layer.written:
            value = layer.written[spelling]
            _spell(layer, spelling, path, ("SPOT" if value else "STANDARD") if isinstance(value, bool) else value)


def _spell_hardware(layer: Layer, hardware: Hardware) -> None:
    layer.size = hardware.size
    if TYPE in layer.written:
        layer.values[TYPE] = hardware.native_type
    gpu_spelling = GPU if layer.written.get(GPU) else TYPE
    for spelling, path, figure in (
        (TYPE, "resources.cpus", hardware.cpus),
        (TYPE, "resources.memory_gib", hardware.memory_gib),
        (gpu_spelling, GPUS, hardware.gpus),
    ):
        if figure is not None:
            _spell(layer, spelling, path, _checked(spelling, path, figure))
    if not hardware.gpu_model:
        return
    listed = layer.values.pop(GPU_MODELS, None)
    if not (models := _common_models(hardware.gpu_model, listed or [hardware.gpu_model])):
        raise _contradiction(gpu_spelling, GPU_MODELS, hardware.gpu_model, " or ".join(listed))
    if layer.values.get(GPUS) == 0:
        raise _contradiction(gpu_spelling, GPUS, "a GPU", 0)
    _spell(layer, gpu_spelling, GPU_MODELS, models)
    if layer.values.get(GPUS) is None:
        layer.values.pop(GPUS, None)
        layer.needs_gpu = True


def _common_models(model: str, listed: list[str]) -> list[str]:
    """The names that satisfy both. Of `A100` and `A100 80GB`, that is the narrower one."""
    if any(model_matches(wanted, Gpu(model)) for wanted in listed):
        return [model]
    return [wanted for wanted in listed if model_matches(model, Gpu(wanted))]


def _checked(spelling: str, path: str, figure: float) -> Any:
    try:
        return parse_values(nest({path: figure}))[path]
    except InvalidInput as error:
        raise InvalidInput(f"{spelling} asks for too much: {error}", spelling) from None


def _spell(layer: Layer, spelling: str, path: str, value: Any) -> None:
    direct = layer.values.get(path)
    if direct is None:
        layer.values[path], layer.spelt_as[path] = value, spelling
    elif value is not None and value != direct:
        raise _contradiction(spelling, path, value, direct)


def _contradiction(spelling: str, path: str, meant: Any, direct: Any) -> InvalidInput:
    return InvalidInput(f"{spelling} means {meant}, but {path} is {direct}. Leave one of them out.", spelling, path)


def _describes(size: Size, values: Mapping[str, Any]) -> bool:
    figures = [values.get(path, 0) for path in ("resources.cpus", "resources.memory_gib", GPUS)]
    same_model = not size.gpu_model or values.get(GPU_MODELS) == [size.gpu_model]
    return figures == [size.cpus, size.memory_gib, size.gpus] and same_model and TYPE not in values
