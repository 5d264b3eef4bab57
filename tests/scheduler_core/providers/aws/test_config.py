import pytest
from pydantic import ValidationError

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.aws.config import AwsConfig
from scheduler_core.providers.aws.regions import region_of
from scheduler_core.providers.cloud_init import user_data


def config(**settings):
    return AwsConfig(**{"access_key_id": "key", "secret_access_key": "secret"} | settings)


def request(scheduling=None, **machine):
    return Request.model_validate({"machine": machine, "scheduling": scheduling})


@pytest.mark.parametrize(
    ("place", "region"),
    [
        ("us-west-2", "us-west-2"),
        ("us-west-2b", "us-west-2"),
        ("us-west-2-lax-1a", "us-west-2"),
        ("us-gov-west-1a", "us-gov-west-1"),
        ("ap-southeast-12c", "ap-southeast-12"),
    ],
)
def test_a_zone_belongs_to_its_region(place, region):
    assert region_of(place) == region


def test_settings_are_read_as_people_type_them():
    typed = config(regions=" US-West, us-west-2;EU-west-1a\n", ssh_networks="192.0.2.7, 198.51.100.9/24 2001:DB8::/32")
    assert (typed.regions, typed.whole_regions) == (("us-west-2", "eu-west-1a"), ("us-west-2", "eu-west-1"))
    assert typed.ssh_networks == ("192.0.2.7/32", "198.51.100.0/24", "2001:db8::/32")
    assert config(instance_types="G4DN.*").offers_type("g4dn.xlarge")
    assert not config(instance_types="g4dn.*").offers_type("g4ad.xlarge")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"regions": "us-we"}, "us-we is not an AWS region"),
        ({"regions": []}, "at least one region"),
        ({"image_owners": []}, "at least one owner"),
        ({"image_owners": "canonical"}, "12 digits"),
        ({"ssh_networks": "office"}, "addresses or networks"),
        ({"subnets": "public"}, "by their ids"),
        ({"instance_types": [f"t{number}.*" for number in range(201)]}, "at most 200"),
        ({"secret_access_key": ""}, "or set credentials to environment"),
    ],
)
def test_a_wrong_setting_is_refused_with_advice(settings, said):
    with pytest.raises(ValidationError, match=said):
        config(**settings)


def test_members_get_the_values_that_an_admin_listed():
    listing = config(allowed_subnets="subnet-0a", allowed_security_groups="web tier", allowed_permission_sets="reader")
    fields = ("aws_subnet_id", "aws_security_group", "instance_permission_set")
    assert [listing.member_values(field) for field in fields] == [("subnet-0a",), ("web tier",), ("reader",)]
    assert not any(map(config().member_values, fields))


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        (request(aws_subnet_id="public"), "aws_subnet_id"),
        (request(instance_permission_set="arn:aws:iam::123456789012:role/reader"), "instance_permission_set"),
        (request(spot_price=0.5), "spot_price"),
        (request({"provisioning_model": "SPOT"}, spot_price=0), "spot_price"),
        (request(metadata={"AWS:team": "vision"}), "metadata"),
        (request(metadata={"Nodeyard-Machine": "another"}), "metadata"),
        (request(metadata={"k" * 129: ""}), "metadata"),
        (request(metadata={f"key{number}": "" for number in range(47)}), "metadata"),
    ],
)
def test_what_aws_cannot_do_is_refused_by_name(wrong, field):
    with pytest.raises(InvalidInput, match=f"machine.{field}"):
        config().check_request(wrong)


def test_user_data_is_counted_in_bytes_with_the_keys():
    keys, script = ["ssh-ed25519 AAAA member"], "#!/bin/sh\n#" + "é" * 4000
    script += "x" * (16_384 - len(user_data(keys, script, login="ubuntu", max_bytes=10**6).encode()))
    config().check_request(request(startup_script=script), keys)
    with pytest.raises(InvalidInput, match="16,385 bytes"):
        config().check_request(request(startup_script=script + "x"), keys)
