"""Calls to one cloud: a shared login, time limits, paging, and errors in our own terms.

Replies are read as plain JSON at fixed microversions, so an upgrade of the cloud or the SDK changes no field.
"""

import math
import re
import ssl
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from keystoneauth1 import exceptions
from keystoneauth1.identity import BaseIdentityPlugin
from keystoneauth1.session import Session
from openstack.config.loader import OpenStackConfig as SdkConfig
from openstack.exceptions import ConfigException

from scheduler_core.providers.allowance import Allowance, too_slow
from scheduler_core.providers.openstack.config import OpenStackConfig
from scheduler_core.providers.protocol import ACCOUNT_PIN, Busy, Json, ProviderError, Site
from scheduler_core.providers.web import (
    CALL_SECONDS,
    PAGE_SECONDS,
    json_or_none,
    patiently,
    raise_if_busy,
    retry_after_seconds,
)

# 2.74, of the Train release, is the first on which a create can name its host.
MICROVERSIONS = {"compute": "2.74", "placement": "1.36"}
PAGE_SIZE = 250
LOGIN_SECONDS = 5
CALLS_AT_ONCE = 6

_NAMES = {"identity": "Keystone", "compute": "Nova", "placement": "Placement", "image": "Glance", "network": "Neutron"}
_ROOTS = {"identity": "/v3", "placement": "", "image": "/v2", "network": "/v2.0"}

T = TypeVar("T")
U = TypeVar("U")


class CloudRejected(ProviderError):
    """The service understood the call, and certainly did not carry it out."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Trusting(requests.adapters.HTTPAdapter):
    """Takes its authority from text, where requests wants a file."""

    def __init__(self, certificate: str) -> None:
        self._context = ssl.create_default_context(cadata=certificate)
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, ssl_context=self._context)


@lru_cache(maxsize=32)
def _session(config: OpenStackConfig) -> Session:
    """It keeps its token, and logs in again when that is about to expire or is turned down."""
    entry = config.entry
    sdk = SdkConfig(load_yaml_config=False, load_envvars=False)
    auth = sdk.get_one(auth_type=entry.auth_type, auth=dict(entry.auth)).get_auth()
    http = requests.Session()
    http.trust_env = False  # no .netrc, proxy or CA file of the server's own
    if config.ca_certificate and entry.verify:
        http.mount("https://", _Trusting(config.ca_certificate))
    # A redirect would carry the token or the password to wherever it points.
    return Session(auth, http, verify=entry.verify, timeout=LOGIN_SECONDS, redirect=False, app_name="nodeyard")


class Cloud:
    """With `seconds`, all calls together end by then and none is repeated. Without, a busy service is waited for."""

    def __init__(self, config: OpenStackConfig, site: Site, seconds: float = math.inf) -> None:
        self.config, self.site, self.entry = config, site, config.entry
        self.region = self.entry.region  # or else known after the login
        self._allowance = Allowance("The cloud", seconds)

    @cached_property
    def login(self) -> tuple[str, list[str]]:
        """The project's id and the user's roles. Both are empty on a cloud without Keystone."""
        access = self._tried(lambda: self._guarded("identity", self._access))
        if access is None:
            return "", []
        if not access.project_id:
            raise ProviderError("The login is not for a project. Add project_name or project_id to the clouds.yaml.")
        if self.site.pins.setdefault(ACCOUNT_PIN, access.project_id) != access.project_id:
            raise ProviderError("The clouds.yaml now opens another project than the one that holds our machines.")
        self.region = self.region or self._first_region(access)
        return access.project_id, access.role_names or []

    def _first_region(self, access: Any) -> str:
        """Pinned, since in a region that the cloud adds later all our machines would seem to be gone."""
        pin = f"region of {access.project_id}"
        if known := self.site.pins.get(pin):
            return known
        found = access.service_catalog.get_endpoint_data_list(service_type="compute", interface=self.entry.interface)
        regions = sorted({endpoint.region_name or "" for endpoint in found})
        if len(regions) > 1:
            raise ProviderError(f"The cloud has several regions: {', '.join(regions)}. Add region_name to the entry.")
        return self.site.pins.setdefault(pin, regions[0]) if any(regions) else ""

    @property
    def project_id(self) -> str:
        return self.login[0]

    def is_project(self, project_id: str | None) -> bool:
        return self.project_id in ("", project_id)

    def get(self, service: str, path: str, **params: Any) -> Json:
        return self.call(service, "GET", path, params=params)

    def remove(self, service: str, path: str) -> None:
        try:
            self.call(service, "DELETE", path)
        except CloudRejected as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    def find(self, service: str, path: str, **params: Any) -> Json | None:
        try:
            return self.get(service, path, **params)
        except CloudRejected as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def pages(self, service: str, path: str, key: str, **params: Any) -> list[Json]:
        """By marker, since the links of a cloud behind a proxy often name a host that cannot be reached."""
        items: dict[str, Json] = {}
        while True:
            page = self.get(service, path, limit=PAGE_SIZE, **params)
            known = len(items)
            items |= {item["id"]: item for item in page[key]}
            has_next = page.get("next") or any(_is_next(link) for link in page.get(f"{key}_links", ()))
            # Nova drops a hypervisor whose service was deleted from its page, and takes a short page for the last.
            if not page[key] or not (has_next or key == "hypervisors"):
                return list(items.values())
            if len(items) == known:
                raise ProviderError(f"{_NAMES[service]} sends the same page of {key} again and again.")
            params["marker"] = page[key][-1]["id"]

    def each(self, ask: Callable[[T], U], items: Iterable[T]) -> list[U]:
        _ = self.login  # on this thread, because the pin is read from the database
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            return list(pool.map(ask, items))

    def call(self, service: str, method: str, path: str, version: str = "", **options: Any) -> Json:
        _ = self.login
        version = version or MICROVERSIONS.get(service, "")
        headers = {"Accept": "application/json"} | (
            {"OpenStack-API-Version": f"{service} {version}"} if version else {}
        )

        def send() -> Json:
            url, seconds = self._root(service) + path, self._seconds_left()
            session = _session(self.config)
            reply = session.request(url, method, headers=dict(headers), raise_exc=False, timeout=seconds, **options)
            return _read(_NAMES[service], reply)

        return self._tried(lambda: self._guarded(service, send))

    def _tried(self, call: Callable[[], T]) -> T:
        return call() if self._allowance.is_limited else patiently(call)

    def _access(self) -> Any:
        session = _session(self.config)
        return session.auth.get_access(session) if isinstance(session.auth, BaseIdentityPlugin) else None

    def _seconds_left(self) -> float:
        return self._allowance.seconds_left(CALL_SECONDS if self._allowance.is_limited else PAGE_SECONDS)

    def _root(self, service: str) -> str:
        address = self.entry.auth.get("auth_url") if service == "identity" else self.entry.endpoints.get(service)
        if not address and (access := self._access()):
            address = access.service_catalog.url_for(
                service_type=service, interface=self.entry.interface, region_name=self.region or None
            )
        if not address:
            raise exceptions.EndpointNotFound
        address = address.rstrip("/")
        if service != "compute":
            return re.sub(r"/v[23](\.0)?$", "", address) + _ROOTS[service]
        # Some catalogues end in the project's id, and old ones name the API that has no microversions.
        versioned, found = re.subn(r"/v2(\.1)?(?=$|/[^/]+$)", "/v2.1", address)
        return versioned if found else f"{address}/v2.1"

    def _guarded(self, service: str, call: Callable[[], T]) -> T:
        who = _NAMES[service]
        try:
            return call()
        except exceptions.ConnectTimeout:
            raise too_slow(who) from None
        except exceptions.SSLError:
            advice = "If its certificate is from a private authority, paste that as the CA certificate."
            raise ProviderError(f"No trusted connection to {who} could be made. {advice}") from None
        except exceptions.ConnectionError:
            where = f" at {urlsplit(self.entry.address).netloc}" if service == "identity" else ""
            raise ProviderError(f"{who} could not be reached{where}.") from None
        except exceptions.CatalogException:
            where = f" in the region {self.region}" if self.region else ""
            raise ProviderError(f"The cloud's catalogue has no {self.entry.interface} {who}{where}.") from None
        except exceptions.HttpError as error:  # only a login raises it
            if (status := error.http_status) == HTTPStatus.TOO_MANY_REQUESTS or status >= 500:
                message = f"Keystone is busy or has a fault (HTTP {status})."
                raise Busy(message, retry_after_seconds(error.response) if error.response is not None else 0) from None
            advice = "Check the address, user, secret and project in the clouds.yaml."
            raise ProviderError(f"Keystone refused the login (HTTP {status}). {advice}") from None
        except exceptions.InvalidResponse:
            raise ProviderError("What answers at the auth_url is not Keystone.") from None
        except (exceptions.ClientException, ConfigException) as error:
            raise ProviderError(f"The clouds.yaml cannot be used: {error}") from None


def _is_next(link: Json) -> bool:
    return link.get("rel") == "next"


def _read(who: str, reply: requests.Response) -> Json:
    raise_if_busy(who, reply)
    status = reply.status_code
    succeeded = status < HTTPStatus.MULTIPLE_CHOICES
    if succeeded and not reply.content and reply.request.method != "GET":
        return {}
    body = json_or_none(reply)
    # A proxy's own "404 Not Found" page must never pass for a server that is gone.
    if not isinstance(body, dict) and (succeeded or status != HTTPStatus.FORBIDDEN):
        raise ProviderError(f"What answers at the address of {who} is not {who} (HTTP {status}).")
    if succeeded:
        return dict(body)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.REQUEST_TIMEOUT):
        raise ProviderError(f"{who} did not accept the call (HTTP {status}).")
    raise CloudRejected(f"{who} refused: {_message(body or {}) or f'HTTP {status}'}", status)


def _message(body: Json) -> str:
    """Each service wraps it in a key of its own."""
    for part in body.values():
        fault = part[0] if isinstance(part, list) and part else part
        if isinstance(fault, dict):
            return " ".join(str(fault.get("message") or fault.get("detail") or "").split())[:500]
    return ""
