"""Calling EC2 as one account, with clients that outlive a call."""

import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal

import boto3
import botocore.session
from botocore.config import Config

from scheduler_core.providers.aws.config import AwsConfig
from scheduler_core.providers.aws.errors import in_our_terms
from scheduler_core.providers.protocol import ACCOUNT_PIN, Json, ProviderError, Site

CONNECT_SECONDS = 4
CALL_SECONDS = 12
MAX_CLIENTS = 128


_sessions = threading.Lock()  # clients may be shared between threads, but sessions may not


@dataclass(frozen=True, slots=True)
class _Login:
    endpoint_url: str
    key_id: str
    secret: str = field(repr=False)
    token: str = field(repr=False)


@cache
def _sealed_session() -> boto3.Session:
    """One that reads none of the server's AWS variables and files."""
    variables: dict[str, Any] = {
        name: (None, None, os.devnull if name.endswith("_file") else default, convert)
        for name, (_, _, default, convert) in botocore.session.Session.SESSION_VARIABLES.items()
    }
    variables["ignore_configured_endpoint_urls"] = (None, None, True, None)
    return boto3.Session(botocore_session=botocore.session.Session(session_vars=variables))


@cache
def _server_session() -> boto3.Session:
    return boto3.Session()


def _login(config: AwsConfig) -> _Login:
    if config.credentials == "given":
        secret, token = config.secret_access_key.get_secret_value(), config.session_token.get_secret_value()
        return _Login(config.endpoint_url, config.access_key_id, secret.strip(), token.strip())
    with _sessions:
        found = _server_session().get_credentials()
    if found is None:
        raise ProviderError("This server has no AWS credentials of its own. Give it some, or enter keys on the source.")
    keys = found.get_frozen_credentials()
    return _Login(config.endpoint_url, keys.access_key or "", keys.secret_key or "", keys.token or "")


@lru_cache(maxsize=MAX_CLIENTS)
def _client(login: _Login, service: Literal["ec2", "sts"], region: str, read_seconds: float) -> Any:
    # One try: boto3 would take "no capacity" for a passing fault, and ask the same zone again.
    limits = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_seconds,
        retries={"total_max_attempts": 1},
    )
    with _sessions:
        return _sealed_session().client(
            service,
            region_name=region,
            endpoint_url=login.endpoint_url or None,
            aws_access_key_id=login.key_id,
            aws_secret_access_key=login.secret,
            aws_session_token=login.token or None,
            config=limits,
        )


@lru_cache(maxsize=MAX_CLIENTS)
def _account_of(login: _Login, region: str) -> str:
    return str(_client(login, "sts", region, CALL_SECONDS).get_caller_identity()["Account"])


class Ec2:
    """One region of the account that the source first reached. In any other, our machines would look deleted."""

    def __init__(self, config: AwsConfig, site: Site, region: str, read_seconds: float = CALL_SECONDS) -> None:
        self.region = region
        with in_our_terms(region):
            login = _login(config)
            self.account = _account_of(login, region)
            self._client = _client(login, "ec2", region, read_seconds)
        if (pinned := site.pins.setdefault(ACCOUNT_PIN, self.account)) != self.account:
            raise ProviderError(
                f"These credentials open the AWS account {self.account}, but this source belongs to {pinned}. "
                "Give it credentials for that account, or add another source."
            )

    def call(self, operation: str, **parameters: Any) -> Json:
        with in_our_terms(self.region):
            return dict(getattr(self._client, operation)(**parameters))

    def describe(self, what: str, key: str, where: Mapping[str, Iterable[str]], **parameters: Any) -> list[Json]:
        """Every page. Ids go in `where`, since a filter finds nothing where a named id would be an error."""
        filters = [{"Name": name, "Values": list(values)} for name, values in where.items()]
        with in_our_terms(self.region):
            pages = self._client.get_paginator(f"describe_{what}").paginate(Filters=filters, **parameters)
            return [item for page in pages for item in page.get(key, ())]


def tag_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tags_on(thing: Json) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in thing.get("Tags", ())}
