import pytest

from scheduler_core.model.regions import region_matches


@pytest.mark.parametrize(
    ("wanted", "region", "matches"),
    [
        ("us-west", "us-west", True),
        (" US-West", "us-west-2b", True),
        ("us-west", "us-west1-b", True),
        ("eu-west", "WestEurope", True),
        ("us-west-2", "us-west-2b", True),
        ("us-west-2b", "us-west-2", True),
        ("basement", "Basement", True),
        ("us-west-2a", "us-west-2b", False),
        ("us-west-1", "us-west-2", False),
        ("us-west-2", "us-west", False),
        ("us-west", "us-east-1", False),
        ("us-wes", "us-west", False),
        ("eu-west", "europe-west10", False),
        ("eu-west", None, False),
    ],
)
def test_a_region_holds_its_native_names_and_their_zones(wanted, region, matches):
    assert region_matches(wanted, region) is matches
