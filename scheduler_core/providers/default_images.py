"""Which image a cloud's machine boots when its request names none, and whether the cloud still has it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, NamedTuple, Protocol

from pydantic import AfterValidator, Field

from scheduler_core.model.gpu_names import gpu_name, gpu_vendor, is_slice, model_matches
from scheduler_core.model.node import Gpu, Node
from scheduler_core.model.regions import region_around
from scheduler_core.model.source import Inventory, MissingImage
from scheduler_core.providers.config import RARE, Lines, is_among
from scheduler_core.providers.protocol import AttemptSpec, Refused

# All three default GPU images have NVIDIA's open kernel modules, which need a card of Turing's age or younger.
# Of Google's, that is inferred from its own use of the image on Blackwell cards.
_BEFORE_TURING = re.compile(r"[KMP]\d+|V100S?")
_FOR_GPUS = {"default_image": False, "default_gpu_image": True}


class ImageChoice(NamedTuple):
    name: str
    setting: str  # of the source, or machine.image

    @property
    def field(self) -> str:
        return self.setting if self.setting == "machine.image" else f"the source's {self.setting}"


class ImageSettings(Protocol):
    @property
    def default_image(self) -> str: ...

    @property
    def default_gpu_image(self) -> str: ...

    @property
    def gpu_images(self) -> tuple[str, ...]: ...

    @property
    def other_drivers(self) -> tuple[str, ...]:
        """The models that this cloud's default GPU image does not drive, though they are whole and young."""


def pairs_in(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Of `gpu_images`: each model with its image."""
    return [(model.strip(), image.strip()) for model, _, image in (line.partition("=") for line in lines)]


def named_images(config: ImageSettings, *more_settings: str) -> list[ImageChoice]:
    """Every image that the settings name."""
    defaults = [ImageChoice(getattr(config, setting), setting) for setting in (*_FOR_GPUS, *more_settings)]
    return [*defaults, *(ImageChoice(image, "gpu_images") for _, image in pairs_in(config.gpu_images))]


def _are_pairs(lines: tuple[str, ...]) -> tuple[str, ...]:
    if not all(map(all, pairs_in(lines))):
        raise ValueError("Write one a line, as MODEL = IMAGE.")
    return lines


GpuImages = Annotated[
    Lines,
    AfterValidator(_are_pairs),
    Field(
        title="Images for other GPUs",
        description="One a line, as V100 = IMAGE, where * in a model stands for any text. For the cards that the "
        "default GPU image does not drive: AMD's, older ones and slices. Without a line, a launch must name its image.",
        json_schema_extra=RARE,
    ),
]


def default_for(config: ImageSettings, cards: Sequence[Gpu]) -> ImageChoice | None:
    """None if no image is known to drive these cards."""
    if not cards:
        return ImageChoice(config.default_image, "default_image")
    card, family = cards[0], gpu_name(cards[0].model).family
    for model, image in pairs_in(config.gpu_images):
        if is_among(family, [model]) or model_matches(model, card):
            return ImageChoice(image, "gpu_images")
    if gpu_vendor(card) != "NVIDIA" or is_slice(card) or _BEFORE_TURING.fullmatch(family):
        return None
    return None if family in config.other_drivers else ImageChoice(config.default_gpu_image, "default_gpu_image")


def image_of(attempt: AttemptSpec, default: ImageChoice | None) -> ImageChoice:
    if attempt.image:
        return ImageChoice(attempt.image, "machine.image")
    if default is None:  # the settings have changed since it was placed
        raise Refused(f"None of the source's images drives the GPUs of {attempt.instance_type}. Set machine.image.")
    return default


def with_images(
    inventory: Inventory, default_of: Callable[[Node], ImageChoice | None], exists: Callable[[ImageChoice, str], bool]
) -> Inventory:
    """The reading, with what keeps a launch that names no image off its nodes. `exists` is asked once in a region."""
    exists = cache(exists)
    nodes, gone, by_model = list[Node](), dict[tuple[ImageChoice, str], None](), dict[str, str]()
    for node in inventory.nodes:
        image, region, obstacle = default_of(node), region_around(node.region or ""), ""
        if image is None:
            obstacle = "has a GPU that none of its source's images drives"
        elif not exists(image, region):
            gone[image, region] = None
            obstacle = "" if image.setting in _FOR_GPUS else f"would boot the image {image.name}, which is gone"
        elif image.setting == "gpu_images":
            by_model[node.gpus[0].model] = image.name
        nodes.append(replace(node, image_obstacle=obstacle) if obstacle else node)
    missing = [MissingImage(it.name, _FOR_GPUS[it.setting], region) for it, region in gone if it.setting in _FOR_GPUS]
    traits = replace(inventory.traits, missing_images=tuple(missing), gpu_images=tuple(sorted(by_model.items())))
    warnings = [f"There is no image {image.name} in {region}. Change {image.field}." for image, region in gone]
    return replace(inventory, nodes=nodes, traits=traits, warnings=[*inventory.warnings, *warnings])
