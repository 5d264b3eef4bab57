"""The columns of nodes, prices and requests, under the headings that people give them."""

from dataclasses import replace

from scheduler_core.formats.tabular.headings import Field, Usual
from scheduler_core.model.numbers import CPU_UNITS, NO_UNITS, PRICE_UNITS, SIZE_UNITS


def _number_of(*things: str) -> list[str]:
    before = ("num", "number", "no", "nr", "n", "total")
    after = ("count", "cnt", "num", "number", "qty", "quantity", "total")
    forms = [
        *(f"{word} {{}}" for word in before),
        *(f"{{}} {word}" for word in after),
        "{} per node",
        "{} capacity num",
    ]
    return [form.format(thing + plural) for thing in things for plural in ("", "s") for form in forms]


def _amount_of(*things: str) -> list[str]:
    forms = ("{}", "total {}", "{} total", "{} size", "{} capacity", "installed {}", "{} per node")
    return [form.format(thing) for thing in things for form in forms]


_CORES = ["cores", "cpu cores", *_number_of("core", "cpu core")]
_USUAL_MEMORY, _USUAL_DISK = Usual(511, 64, 8000), Usual(8000, 1024, 100_000)

CPUS = Field(
    "cpus",
    ["vcpu", "vcpus", *_CORES, *_number_of("cpu", "vcpu")],
    CPU_UNITS,
    vague=["logical cpus", "logical cores", "threads", "cpu threads", "physical cores", "nproc", "cpu"],
    usual=Usual(8192, 0, 8192, "thousandths", "cpu_milli"),
    adds_up=True,
    title="CPUs",
)
MEMORY = Field(
    "memory_gib",
    _amount_of("memory", "ram", "mem"),
    SIZE_UNITS,
    vague=["system memory", "system ram", "main memory", "host memory", "cpu memory", "cpu ram", "real memory"],
    usual=_USUAL_MEMORY,
    adds_up=True,
    title="Memory",
)
DISK = Field(
    "disk_gib",
    _amount_of("disk", "storage"),
    SIZE_UNITS,
    vague=["disk space", "local disk", "local storage"],
    usual=_USUAL_DISK,
    title="Disk",
)
GPUS = Field(
    "gpus",
    _number_of("gpu", "gpu card", "accelerator"),
    NO_UNITS,
    vague=["gpu", "accelerators", "accelerator", "gres", "graphics"],
    title="Number of GPUs",
)
GPU_MODEL = Field(
    "gpu_model",
    [f"{thing} {word}" for thing in ("gpu", "accelerator") for word in ("model", "type", "name")],
    vague=[
        *(f"gpu {words}" for words in ("product", "product name", "card model", "card type")),
        *("gpu", "accelerator", "accelerators", "gpu card", "graphics card", "graphics"),
    ],
    title="GPU model",
)
GPU_MEMORY = Field(
    "gpu_memory_gib",
    ["vram", "gpu ram", "gpu mem"],
    SIZE_UNITS,
    vague=[*(f"{size} per gpu" for size in ("vram", "memory", "gpu memory")), "gpu vram", "gpu memory size"],
    usual=Usual(1000, 0, 1000),
    title="Memory of one GPU",
)
ALL_CARDS_MEMORY = Field("all_cards_memory_gib", units=SIZE_UNITS, title="Memory of all GPUs")
PRICE_TITLE = "Price, in USD per hour"
_HOSTS = ("server", "machine", "computer", "device", "vm")
_POWER = ["power state", "power status"]
NODE_FIELDS = (
    Field(
        "name",
        ["hostname", "host", "node", "node name"],
        required=True,
        vague=[*(f"{host} name" for host in _HOSTS), "hypervisor hostname", "fqdn", *_HOSTS, "sn"],
        title="Name",
    ),
    replace(CPUS, required=True),
    # A request may well want many CPUs and little else, but no server is built so.
    replace(MEMORY, usual=_USUAL_MEMORY._replace(least_per_cpu=1 / 16)),
    replace(DISK, usual=_USUAL_DISK._replace(least_per_cpu=1 / 8)),
    GPUS,
    replace(GPU_MODEL, vague=[*GPU_MODEL.vague, "model"]),
    GPU_MEMORY,
    Field("ip", ["ip address"], vague=["ip addr", "primary ip", "host ip"], title="IP address"),
    *(Field(place, title=place.title()) for place in ("region", "country", "city", "cell")),
    Field("labels", title="Labels, written as key=value"),
    Field(
        "usd_per_hour",
        ["price per hour", "cost per hour", "hourly price", "price usd per hour"],
        PRICE_UNITS,
        title=PRICE_TITLE,
    ),
    Field("status", ["state"], vague=_POWER, title="Status"),
)
# Read only to notice that a row does not mean what it seems to.
NODE_CHECKS = (
    Field("other_cpus", vague=[*_CORES, "cpu"], is_aside=True, title="Not kept; checks the CPUs"),
    Field("other_status", vague=["state", *_POWER], is_aside=True, title="Status, where it is worse"),
    Field(
        "node_count",
        vague=["count", "qty", "quantity", "nodes", *_number_of("node", "server")],
        is_aside=True,
        title="Not kept; checks the names",
    ),
)
