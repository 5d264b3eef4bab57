"""Asking Nova for a machine's server."""

from base64 import b64encode
from http import HTTPStatus

from scheduler_core.model.errors import InvalidInput
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.guest import LOGIN_NAME
from scheduler_core.providers.openstack.cloud import Cloud, CloudRejected
from scheduler_core.providers.openstack.config import MAX_USER_DATA_BYTES
from scheduler_core.providers.openstack.flavors import list_flavors
from scheduler_core.providers.openstack.hints import scheduler_hints
from scheduler_core.providers.openstack.lookups import find_image, find_network, find_security_groups
from scheduler_core.providers.openstack.servers import FLAVOR_KEY, nova_tags
from scheduler_core.providers.protocol import AttemptSpec, Denied, Json, Refused
from scheduler_core.providers.tags import LOGIN_TAG, native_name, tags_of


def request_server(cloud: Cloud, attempt: AttemptSpec) -> str:
    """Returns its id. Nova places it afterwards, so most refusals come later, as the state ERROR."""
    try:
        return str(cloud.call("compute", "POST", "/servers", json=_body(cloud, attempt))["server"]["id"])
    except InvalidInput as error:
        raise Denied(str(error)) from None
    except CloudRejected as error:
        host_is_gone = error.status == HTTPStatus.BAD_REQUEST and f"host {attempt.node_name} could not" in str(error)
        raise (Refused if host_is_gone else Denied)(str(error)) from None


def _body(cloud: Cloud, attempt: AttemptSpec) -> Json:
    config, installation_id = cloud.config, cloud.site.installation_id
    wanted = attempt.image or (config.default_gpu_image if attempt.cards else "") or config.default_image
    if not wanted:
        raise Denied("The source has no default image. Name one in machine.image, or have an admin set a default.")
    image = find_image(cloud, wanted)
    login = image["os_admin_user"] if LOGIN_NAME.fullmatch(image.get("os_admin_user", "")) else config.ssh_user
    cloud_config = user_data(attempt.public_keys, attempt.boot_script, login=login, max_bytes=MAX_USER_DATA_BYTES)
    notes = {LOGIN_TAG: login, FLAVOR_KEY: attempt.instance_type}
    server: Json = {
        "name": native_name(attempt.id),
        "description": _description(f"{attempt.name}, for {attempt.owner}"),
        "flavorRef": _flavor_id(cloud, attempt.instance_type),
        "imageRef": image["id"],
        "networks": [{"uuid": find_network(cloud)}],
        "hypervisor_hostname": attempt.node_name,  # unlike a forced host, this keeps Nova's filters and capacity check
        "metadata": {**attempt.metadata, **tags_of(installation_id, attempt.id), **notes},
        "tags": nova_tags(installation_id, attempt.id),
        "user_data": b64encode(cloud_config.encode()).decode(),
    }
    if config.security_groups:
        server["security_groups"] = [{"name": group["id"]} for group in find_security_groups(cloud)]
    hints = scheduler_hints(cloud, attempt)
    return {"server": server} | ({"os:scheduler_hints": hints} if hints else {})


def _description(text: str) -> str:
    """Nova refuses the whole server for an invisible character, or one past Unicode's first plane, such as an emoji."""
    return "".join(letter for letter in text if letter.isprintable() and letter < "\uffff")[:255]


def _flavor_id(cloud: Cloud, name: str) -> str:
    for flavor in list_flavors(cloud):
        if flavor["name"] == name:
            return str(flavor["id"])
    raise Denied(f"The cloud has no flavor {name} any more. Launch again after the source's next sync.")
