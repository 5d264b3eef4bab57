import pytest

from scheduler_core.model.gpu_names import gpu_label, model_matches
from scheduler_core.model.node import Gpu, OfferFacts
from scheduler_core.model.source import MissingImage
from scheduler_core.providers.aws import api
from scheduler_core.providers.protocol import ProviderError
from tests.rigs.clouds.moto_ec2 import error


def offers(rig, **settings):
    rig.settings |= settings
    return {node.name: node for node in rig.reader().read().nodes}


def test_each_type_is_offered_in_each_zone_that_has_it(rig):
    found = offers(rig, instance_types=["G4DN.12xlarge", "t3.small"])
    offer = found["g4dn.12xlarge us-east-1a"]
    assert (offer.kind, offer.region, offer.instance_type) == ("offer", "us-east-1a", "g4dn.12xlarge")
    assert (offer.cpus, offer.memory_gib, offer.gpus) == (48, 192, (Gpu("T4", "NVIDIA", 16),) * 4)
    assert (offer.usd_per_hour, offer.offer) == (None, OfferFacts("aws"))
    where = [{"Name": "instance-type", "Values": ["g4dn.12xlarge", "t3.small"]}]
    rows = rig.ec2.describe_instance_type_offerings(LocationType="availability-zone", Filters=where)
    assert set(found) == {f"{row['InstanceType']} {row['Location']}" for row in rows["InstanceTypeOfferings"]}


def test_a_slice_of_a_card_is_not_sold_as_the_card(rig):
    found = offers(rig, instance_types=["g6.xlarge", "g6f.large"])
    cards = {node.instance_type: node.gpus for node in found.values()}
    [whole], [part] = cards["g6.xlarge"], cards["g6f.large"]
    assert (gpu_label(whole), gpu_label(part)) == ("L4 24 GB", "L4 slice 1/8 3 GB")
    assert (model_matches("L4", whole), model_matches("L4", part)) == (True, False)


def test_arm_is_offered_only_on_request_and_a_mac_never(rig):
    rig.settings["instance_types"] = ["t4g.small", "mac2.metal"]
    reading = rig.reader().read()
    assert not reading.nodes
    assert any("t4g.small" in warning and "Offer Arm types" in warning for warning in reading.warnings)
    found = offers(rig, arm_types=True).values()
    assert {(node.instance_type, node.labels["arch"]) for node in found} == {("t4g.small", "arm")}


def test_only_zones_that_the_settings_open_are_offered(rig):
    assert list(offers(rig, regions=["us-east-1b"])) == ["t3.small us-east-1b"]
    subnet = rig.ec2.describe_subnets(Filters=[{"Name": "availability-zone", "Values": ["us-east-1c"]}])["Subnets"][0]
    assert list(offers(rig, regions=["us-east"], subnets=[subnet["SubnetId"]])) == ["t3.small us-east-1c"]


def test_a_reading_waits_out_a_throttle_but_is_never_partial(rig):
    rig.answer("DescribeInstanceTypes", error("RequestLimitExceeded", 503), times=1)
    assert offers(rig)
    rig.answer("DescribeInstanceTypeOfferings", error("UnauthorizedOperation", 403))
    with pytest.raises(ProviderError, match=r"DescribeInstanceTypeOfferings.*IAM policy"):
        offers(rig)


def test_an_endpoint_that_is_not_aws_is_named(rig):
    rig.answer("GetCallerIdentity", lambda send: (200, b"Welcome"))
    with pytest.raises(ProviderError, match="Check the source's endpoint"):
        offers(rig)


def test_the_connection_test_tries_a_launch_and_creates_nothing(rig):
    before = rig.objects()
    findings = rig.reader().check()
    assert [finding.tone for finding in findings] == ["good", "good", "good", "good", "warn"]
    assert "from every address" in findings[-1].text
    assert (rig.objects(), rig.sent("CreateSecurityGroup")) == (before, [])


def test_the_connection_test_names_a_withdrawn_image_and_a_missing_right(rig):
    rig.settings["default_gpu_image"] = "withdrawn-*"
    rig.answer("RunInstances", error("UnauthorizedOperation", 403, "No. Encoded authorization failure message: blob"))
    image, launch, _ = (finding.text for finding in rig.reader().check() if finding.tone != "good")
    assert "default_gpu_image, withdrawn-*, matches no image" in image
    assert "IAM policy" in launch
    assert "blob" not in launch


@pytest.fixture
def server_environment(monkeypatch, tmp_path):
    """A server with AWS settings of its own, and no metadata service."""
    for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-servers-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-servers-secret")
    api._sealed_session.cache_clear()
    api._server_session.cache_clear()
    yield
    api._server_session.cache_clear()


def test_given_keys_take_nothing_from_the_server(rig, server_environment, monkeypatch, tmp_path):
    (tmp_path / "config").write_text("not a settings file")
    monkeypatch.setenv("AWS_PROFILE", "missing")
    monkeypatch.setenv("AWS_USE_FIPS_ENDPOINT", "true")
    assert offers(rig)
    assert {call["key"] for call in rig.calls} == {rig.settings["access_key_id"]}


def test_the_servers_endpoint_is_not_taken_for_aws(rig, server_environment, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", rig.url)
    client = api._client(api._Login("", rig.installation, "secret", ""), "sts", "eu-west-1", 1)
    assert client.meta.endpoint_url == "https://sts.eu-west-1.amazonaws.com"


def test_the_servers_keys_are_used_once_an_admin_picks_that(rig, server_environment):
    assert offers(rig, credentials="environment")
    assert {call["key"] for call in rig.calls} == {"the-servers-key"}


def spot_history(*rows):
    items = "".join(
        f"<item><instanceType>t3.small</instanceType><productDescription>Linux/UNIX</productDescription>"
        f"<spotPrice>{price}</spotPrice><timestamp>2030-01-0{day}T10:00:00.000Z</timestamp>"
        f"<availabilityZone>us-east-1{zone}</availabilityZone></item>"
        for zone, day, price in rows
    )
    body = f"<spotPriceHistorySet>{items}</spotPriceHistorySet><nextToken/>"
    return lambda send: (200, f"<DescribeSpotPriceHistoryResponse>{body}</DescribeSpotPriceHistoryResponse>".encode())


def test_each_zone_has_its_own_latest_spot_price(rig):
    def prices():
        found = offers(rig)
        return [found[f"t3.small us-east-1{zone}"].offer.spot_usd_per_hour for zone in "abc"]

    rig.answer("DescribeSpotPriceHistory", spot_history(("a", 2, "0.0091"), ("b", 1, "0.0063"), ("a", 1, "0.008")), 1)
    assert prices() == [0.0091, 0.0063, None]
    assert {"Linux/UNIX", "t3.small"} <= set(rig.sent("DescribeSpotPriceHistory")[0].values())
    rig.answer("DescribeSpotPriceHistory", error("UnauthorizedOperation", 403))
    assert prices() == [None] * 3
    assert "Spot prices are unknown" in rig.reader().read().warnings[0]


def test_the_default_gpu_image_is_not_taken_to_drive_volta_or_a_slice(rig):
    found = offers(rig, instance_types="g4dn.xlarge g5.xlarge g6f.large p3dn.24xlarge").values()
    assert {node.instance_type for node in found if not node.image_obstacle} == {"g4dn.xlarge", "g5.xlarge"}
    assert len({node.instance_type for node in found}) == 4


def test_a_reading_finds_that_a_default_image_is_gone_unless_it_may_not_look(rig):
    rig.settings |= {"instance_types": "g4dn.xlarge t3.small", "default_gpu_image": "withdrawn-*"}
    assert rig.reader().read().traits.missing_images == (MissingImage("withdrawn-*", True, "us-east-1"),)
    rig.answer("DescribeImages", error("UnauthorizedOperation", 403))
    assert rig.reader().read().traits.missing_images == ()
