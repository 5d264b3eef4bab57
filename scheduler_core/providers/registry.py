"""The source kinds. Adding one takes a provider folder and a line here."""

from scheduler_core.providers import aws, azure, gcp, kubernetes, local, openstack, prices, ssh, threefold
from scheduler_core.providers.kind import Kind

KINDS: dict[str, Kind] = {
    "local": local.KIND,
    "ssh": ssh.KIND,
    "file": Kind("Imported file"),
    "kubernetes": kubernetes.KIND,
    "openstack": openstack.KIND,
    "aws": aws.KIND,
    "gcp": gcp.KIND,
    "azure": azure.KIND,
    "threefold": threefold.KIND,
    "prices": prices.KIND,
}

# The kinds of the sources that Nodeyard adds itself: at the first start, and for an imported file.
THIS_COMPUTER = "local"
IMPORTED_FILE = "file"
PRICE_LIST = "prices"
PRICE_TABLE_CONFIG = {"origin": "table"}
