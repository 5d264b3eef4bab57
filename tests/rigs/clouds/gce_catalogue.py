"""What the Compute Engine stand-in sells. The figures are Google's; which zone has what is made up."""

ZONES = ["us-west1-a", "us-west1-b", "us-east1-c", "europe-north1-a", "europe-west1-d"]


def machine_type(name, cpus, memory_gib, gpu=None, gpus=1, **more):
    cards = {"accelerators": [{"guestAcceleratorType": gpu, "guestAcceleratorCount": gpus}]} if gpu else {}
    return {"name": name, "guestCpus": cpus, "memoryMb": int(memory_gib * 1024), **cards, **more}


MACHINE_TYPES = [
    machine_type("e2-small", 2, 2, isSharedCpu=True),
    machine_type("n1-standard-4", 4, 15),
    machine_type("n1-highmem-4", 4, 26),
    machine_type("n1-standard-64", 64, 240),
    machine_type("n2-standard-2", 2, 8),
    machine_type("n2-standard-8", 8, 32),
    machine_type("n2d-standard-4", 4, 16),
    machine_type("n4-standard-2", 2, 8),
    machine_type("c4a-standard-1", 1, 4, architecture="ARM64"),
    machine_type("g2-standard-4", 4, 16, "nvidia-l4"),
    machine_type("g2-standard-96", 96, 384, "nvidia-l4", 8),
    machine_type("a2-ultragpu-1g", 12, 170, "nvidia-a100-80gb", bundledLocalSsds={"partitionCount": 1}),
    machine_type("ct5lp-hightpu-1t", 24, 48, "ct5lp"),
    machine_type("n1-standard-1-d", 1, 3.75, deprecated={"state": "OBSOLETE"}),
]
ACCELERATOR_TYPES = [
    {"name": name, "maximumCardsPerInstance": most}
    for name, most in {"nvidia-tesla-t4": 4, "nvidia-tesla-t4-vws": 4, "nvidia-l4": 8}.items()
]
NODE_TYPES = [
    {"name": name, "guestCpus": cpus, "memoryMb": memory_gib * 1024, "maxVms": most}
    for name, cpus, memory_gib, most in [
        ("n1-node-96-624", 96, 624, 96),
        ("n2-node-80-640", 80, 640, 80),
        ("n2-node-96-768", 96, 768, 96),  # made up: a type that is newer than an installation
        ("g2-node-96-384", 96, 384, 8),
    ]
]
# Each family's size in GiB.
IMAGES = {
    "ubuntu-os-cloud/ubuntu-2404-lts-amd64": 10,
    "ubuntu-os-accelerator-images/ubuntu-accelerator-2404-amd64-with-nvidia-580": 50,
    "debian-cloud/debian-13": 10,
}
