"""A stopped container's files, saved as an image, from which one with other cards or limits is made.

An engine cannot change a container's devices. The image's name leads to its attempt and its label to the volumes that
the container had, so a delete finds everything without the machine's folder.
"""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from scheduler_core.providers.host.commands import NOT_INSTALLED, output_of
from scheduler_core.providers.host.containers.engine import INSTALLATION_LABEL, Engine, Volume, own_volumes
from scheduler_core.providers.host.containers.facts import read_facts
from scheduler_core.providers.mounts import Mount
from scheduler_core.providers.protocol import ProviderError, Refused
from scheduler_core.providers.quoting import Quoting

VOLUMES_LABEL = "nodeyard.volumes"
_REGISTRY = "localhost/"
# A copy that filled the disk would harm every machine on it. Where either figure is unknown, the engine may try.
_IF_IT_FITS = """
container=$1 store=$2 copies=$3; shift 3
written=$("$1" container inspect --size '--format={{json .SizeRw}}' "$container" 2> /dev/null)
free=$(df -Pk "$store" 2> /dev/null | awk 'NR == 2 { print $4 }')
case $written:$free in :* | *: | *[!0-9:]*) ;; *)
    needed=$((written * copies / 1024))
    if [ "$needed" -gt "$free" ]; then
        echo "that needs $((needed / 1024 + 1)) MiB of disk, and $((free / 1024)) MiB are free" >&2; exit 1
    fi
esac
"$@" > /dev/null
"""


@dataclass(frozen=True, slots=True)
class Saved:
    """All that the next container takes over. A stored format."""

    image: str
    environment: Mapping[str, str]  # of the image that the machine was launched with
    mounts: Sequence[Mount]
    volumes: Sequence[Volume]
    first_bytes: int  # the size of that image
    size_bytes: int

    @property
    def layer_bytes(self) -> int:
        return max(self.size_bytes - self.first_bytes, 0)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Saved":
        found = json.loads(text)
        mounts, volumes = [Mount(**one) for one in found["mounts"]], [Volume(**one) for one in found["volumes"]]
        return cls(**found | {"mounts": mounts, "volumes": volumes})


def new_image_name(container: str) -> str:
    """New each time, since a daemon may finish a save that we gave up. Nobody can guess it to launch it."""
    return f"{_REGISTRY}{container.lower()}:{secrets.token_hex(16)}"


def save_command(engine: Engine, container: str, image: str) -> list[str]:
    volumes = own_volumes(engine.inspect(container))
    # An image chooses these paths, and in an option they could name something of the host's.
    if odd := next((one.target for one in volumes if re.search(r'[:,"\n]', one.target)), None):
        raise Refused(f"Its image's volume {odd[:200]!r} cannot be carried over, so it starts only as it last ran.")
    labels = {INSTALLATION_LABEL: engine.installation_id, VOLUMES_LABEL: ",".join(one.name for one in volumes) + ","}
    changes = [f"--change=LABEL {name}={value}" for name, value in labels.items()]
    commit = [engine.program, "commit", *(["--quiet"] if engine.program == "podman" else []), *changes]
    copies = "2" if engine.program == "podman" else "1"  # it packs them into a temporary file first
    store = read_facts(engine).store
    return ["/bin/sh", "-c", _IF_IT_FITS, "sh", container, store, copies, *commit, container, image]


def describe_saved(engine: Engine, container: str, image: str, earlier: Saved | None) -> Saved:
    found = engine.inspect(container)
    base, saved = engine.image(found["Image"]), engine.image(image)
    if not (base and saved):
        raise ProviderError(f"{engine.title} does not list the image with this machine's files.")
    binds = [one for one in found.get("Mounts") or [] if one["Type"] == "bind"]
    return Saved(
        image,
        earlier.environment if earlier else base.environment,
        [Mount(one["Source"], one["Destination"], read_only=not one["RW"], personal=False) for one in binds],
        own_volumes(found),
        earlier.first_bytes if earlier else base.size_bytes,
        saved.size_bytes,
    )


def saved_images(engine: Engine, seconds: float | None = None) -> dict[str, str]:
    """Each one's name, with its attempt's id."""
    label = f"--filter=label={INSTALLATION_LABEL}={engine.installation_id}"
    listing = engine("images", label, "--format={{.Repository}}:{{.Tag}}", seconds=seconds)
    names = [] if listing.code == NOT_INSTALLED else output_of(listing, engine.title).split()
    prefix = _REGISTRY + engine.container_name("").lower()
    return {name: name.removeprefix(prefix).rpartition(":")[0] for name in names if name.startswith(prefix)}


def drop_other_images(engine: Engine, attempt_id: str, kept: str) -> None:
    """The engine keeps the layers that the kept one builds on."""
    for name in _images_of(engine, attempt_id):
        if name != kept:
            engine("rmi", name)


def remove_machine(engine: Engine, attempt_id: str) -> None:
    """The images go last, so that a listing shows the machine for as long as anything is left of it."""
    engine.remove(engine.container_name(attempt_id))
    for name in _images_of(engine, attempt_id):
        labels = image.labels if (image := engine.image(name)) else {}
        for volume in filter(None, labels.get(VOLUMES_LABEL, "").split(",")):
            if (result := engine("volume", "rm", volume)).code and not engine("volume", "inspect", volume).code:
                raise ProviderError(Quoting(f"{engine.title} cannot remove the machine's volume", result.cause))
        if (result := engine("rmi", name)).code and engine.image(name):
            raise ProviderError(Quoting(f"{engine.title} cannot remove the machine's saved files", result.cause))


def _images_of(engine: Engine, attempt_id: str) -> list[str]:
    return [name for name, owner in saved_images(engine).items() if owner == attempt_id.lower()]
