"""Generic region names, and which native regions and zones they stand for."""

import re

# The names of AWS, Google Cloud and Azure, in that order.
GENERIC_REGIONS: dict[str, tuple[str, ...]] = {
    "us-east": ("us-east-1", "us-east1", "eastus"),
    "us-west": ("us-west-2", "us-west-1", "us-west1", "westus2"),
    "eu-north": ("eu-north-1", "europe-north1", "northeurope"),
    "eu-west": ("eu-west-1", "europe-west1", "westeurope"),
}

# A zone's letter always follows a digit (us-west-2b, us-west1-b), so the "t" of us-west is never taken for one.
_ZONE_SUFFIX = re.compile(r"(?<=\d)-?[a-z]$")


def region_matches(wanted: str, region: str | None) -> bool:
    """Whether a node in `region` is in `wanted`. Either may be a zone, but not two zones that differ."""
    wanted, place = wanted.strip().lower(), (region or "").strip().lower()
    if not place:
        return False
    around_place = _ZONE_SUFFIX.sub("", place)
    return (
        wanted in (place, around_place)
        or _ZONE_SUFFIX.sub("", wanted) == place
        or around_place in GENERIC_REGIONS.get(wanted, ())
    )
