import io

import openpyxl
import pytest

from scheduler_core.model.node import Gpu, OfferFacts
from tests.rigs.clouds.price_catalog import T4, catalogue_text, price_row
from tests.scheduler_core.formats.conftest import read_price_table

HEADER = "provider,instance_type,region,cpus,memory_gib,gpus,gpu_model,usd_per_hour,spot_usd_per_hour\n"
CLEAN = HEADER + "aws,g4dn.xlarge,us-east-1,4,16,1,T4,0.5,0.25\n"
SHORT = "provider,instance_type,cpus,price"


@pytest.fixture
def offers_in(saved):
    return lambda content: read_price_table(saved(content)).nodes


def test_a_row_is_an_offer_with_both_prices(offers_in):
    [offer] = offers_in(CLEAN)
    assert (offer.name, offer.kind, offer.usd_per_hour) == ("aws g4dn.xlarge us-east-1", "offer", 0.5)
    assert (offer.gpus, offer.offer) == ((Gpu("T4"),), OfferFacts("aws", spot_usd_per_hour=0.25))


@pytest.mark.parametrize(
    "typed",
    [
        "Our prices\n\nCloud;Instance;Location;vCPUs;RAM;GPUs;GPU type;Price ($/h);Spot ($/h)\n"
        "Amazon Web Services;G4DN.xlarge; US-East-1 ;4;16 GB;1;T4;0,50;0,25\n;;;;;;;;\n",
        HEADER.replace(",", "\t") + "AWS\tg4dn.xlarge\tus-east-1\t4\t16384 MiB\t1\tT4\t$0.50/hr\t.25 USD\n",
        "provider,instance type,region,cpus,memory,gpus,gpu model,price per hour,Spot\n"
        "aws,g4dn.xlarge,us-east-1,4,16,1,T4,0.25,Yes\naws,g4dn.xlarge,us-east-1,4,16,1,T4,0.5,\n",
        CLEAN + CLEAN,
        CLEAN.replace("aws", "\uff21\uff37\uff33."),
    ],
)
def test_a_table_as_people_type_it_gives_the_same_offers(offers_in, typed):
    assert offers_in(typed) == offers_in(CLEAN)


def test_a_workbook_with_ticks_for_spot_gives_the_same_offers(offers_in):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append([*HEADER.split(",")[:-1], "spot"])
    for price, spot in ((0.5, False), (0.25, True)):
        book.active.append(["aws", "g4dn.xlarge", "us-east-1", 4, 16, 1, "T4", price, spot])
    book.save(file)
    assert offers_in(file.getvalue()) == offers_in(CLEAN)


def test_a_catalogue_of_gpuhunt_needs_only_a_column_for_its_provider(offers_in, refusal):
    rows = [price_row("a", 1.006, disk_size=90, **T4), price_row("a", 0.3, disk_size=90, spot=True, **T4)]
    text = catalogue_text([*rows, price_row("b", flags="gcp-dws-calendar-mode")])
    assert '"provider" is missing' in refusal(text, read_price_table)
    header, *lines = text.splitlines()
    [offer] = offers_in("\n".join([f"provider,{header}", *(f"aws,{line}" for line in lines)]))
    assert (offer.usd_per_hour, offer.offer.spot_usd_per_hour, offer.disk_gib) == (1.006, 0.3, 90)
    assert (offer.gpus, offer.labels) == ((Gpu("T4", "NVIDIA", 16),), {"provider": "aws", "arch": "x86"})


@pytest.mark.parametrize("price", ["", "0", "n/a", "$0.00"])
def test_a_missing_price_is_unknown(offers_in, price):
    [offer] = offers_in(f"{SHORT}\nrack,box,4,{price}\n")
    assert (offer.name, offer.usd_per_hour, offer.offer) == ("rack box", None, OfferFacts("rack", spot=False))


def test_azures_regions_are_read_as_its_pages_write_them(offers_in):
    [offer] = offers_in(f"{SHORT},region\nMicrosoft Azure,Standard_D2s_v5,2,0.1,East US 2\n")
    assert offer.name == "azure Standard_D2s_v5 eastus2"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{SHORT}\nrack,box,4,1\nrack,box,4,2\n", 'Row 3, column "price": "2" is a second price for the same offer'),
        (f"{SHORT}\nrack,box,4,€2\n", '"€2" is not a number'),
        (f"{SHORT}\nrack,box,4,300/month\n", "in a unit that fits here"),
        (f"{SHORT}\nrack,box,4,-1\n", "is negative"),
        (f"{SHORT} (EUR)\nrack,box,4,1\n", '"usd_per_hour" is missing'),
        (f"{SHORT} per month\nrack,box,4,1\n", '"usd_per_hour" is missing'),
        (f"{SHORT}\nrack,box,,1\n", "needs its number of CPUs"),
        (f"{SHORT}\n,box,4,1\n", "needs its provider"),
        (f"{SHORT},spot\nrack,box,4,1,0.3\n", 'A spot price goes in a column "spot_usd_per_hour"'),
        (f"{SHORT},gpu_model\nrack,box,4,1,T4\n", "needs its number of cards"),
        (f"{SHORT},flags\nrack,box,4,1,runpod-cluster\n", "No row of the table prices a whole machine"),
        (f"{SHORT},gpus\nrack,box,4,1,65\n", "limit of 64 cards"),
        ("provider;instance_type;cpus;price\nrack;box;4;1,006\n", "can be read two ways"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(refusal, content, message):
    assert message in refusal(content, read_price_table)


SKYPILOT = "provider,InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone\n"  # noqa: E501


def gpu_info(card_mib, total_mib):
    return f'"{ {"Gpus": [{"MemoryInfo": {"SizeInMiB": card_mib}}], "TotalGpuMemoryInMiB": total_mib} }"'


@pytest.mark.parametrize(("total_mib", "gib"), [(81920, 40), (40960, None)])
def test_skypilots_card_size_counts_where_its_total_confirms_it(offers_in, total_mib, gib):
    [offer] = offers_in(f"{SKYPILOT}rack,box,A100,2.0,60.0,400.0,{gpu_info(40960, total_mib)},2.5,,us-east-1,")
    assert (offer.gpus, offer.cpus, offer.memory_gib, offer.usd_per_hour) == ((Gpu("A100", "", gib),) * 2, 60, 400, 2.5)


def test_a_regions_offer_has_the_price_of_its_dearest_zone(offers_in):
    rows = "aws,m5.large,2,0.1,0.037,us-east-1,use1-az1\naws,m5.large,2,0.1,0.031,us-east-1,use1-az2"
    [offer] = offers_in(f"{SHORT},spot price,region,zone\n{rows}")
    assert (offer.region, offer.offer.spot_usd_per_hour) == ("us-east-1", 0.037)


def test_skypilots_rows_for_parts_of_a_machine_are_left_out_and_counted(saved):
    parts = ["n1-standard-4,,,4,15", ",T4,1,,", "a2-highgpu-1g,,,12,85", "sixth,A10,0.167,6,55"]
    inventory = read_price_table(saved(SKYPILOT + "".join(f"gcp,{it},,0.2,,us-east1,us-east1-b\n" for it in parts)))
    assert [offer.instance_type for offer in inventory.nodes] == ["n1-standard-4"]
    assert inventory.warnings == ["Rows that price only a part of a machine or of a GPU are left out: 3."]


UNNAMED = SKYPILOT.removeprefix("provider,")


@pytest.mark.parametrize(
    ("provider", "instance_type", "region"),
    [
        ("aws", "m5.large", "us-east-1"),
        ("azure", "Standard_D2s_v5", "eastus2"),
        ("gcp", "n2d-standard-2", "us-east1"),
        ("lambdalabs", "cpu_4x_general", "us-east-1"),
        ("oci", "VM.Standard2.1", "us-ashburn-1"),
        ("runpod", "1x_L4_SECURE", "NL"),
    ],
)
def test_skypilots_catalogue_is_the_clouds_whose_names_it_has(saved, provider, instance_type, region):
    inventory = read_price_table(saved(f"{UNNAMED}{instance_type},,,2,8,,0.1,,{region},"))
    assert [offer.name for offer in inventory.nodes] == [f"{provider} {instance_type} {region}"]
    assert f'its prices are for "{provider}"' in inventory.warnings[0]


@pytest.mark.parametrize(
    "table", [f"{UNNAMED}box,,,2,8,,0.1,,north,", "name,cpus,price,region\nm5.large,2,1,us-east-1"]
)
def test_any_other_table_must_name_its_provider(refusal, table):
    assert '"provider" is missing' in refusal(table, read_price_table)


def test_skypilots_row_with_only_a_spot_price_is_not_sold_on_demand(offers_in):
    [offer] = offers_in(f"{SKYPILOT}aws,m5.large,,,2,8,,,0.03,us-east-1,")
    assert offer.offer == OfferFacts("aws", on_demand=False, spot_usd_per_hour=0.03)


def test_skypilots_card_size_does_not_count_where_no_such_card_has_it(offers_in):
    [offer] = offers_in(f"{SKYPILOT}rack,box,T4,1,4,16,{gpu_info(65536, 65536)},0.5,,us-east-1,")
    assert offer.gpus == (Gpu("T4"),)
