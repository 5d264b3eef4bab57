"""How our machines are named and marked at a provider. Every value is legal on every cloud and cluster."""

TAG_PREFIX = "nodeyard-"
INSTALLATION_TAG = f"{TAG_PREFIX}installation"
MACHINE_TAG = f"{TAG_PREFIX}machine"
LOGIN_TAG = f"{TAG_PREFIX}login"  # the user in its ssh line, where that depends on its image


def native_name(machine_id: str) -> str:
    return f"{TAG_PREFIX}{machine_id}"


def tags_of(installation_id: str, machine_id: str) -> dict[str, str]:
    return {INSTALLATION_TAG: installation_id, MACHINE_TAG: machine_id}
