"""The settings with which a source logs in to its hosts."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from scheduler_core.providers.config import PASTED, SourceConfig
from scheduler_core.providers.ssh.hosts import LOGIN, SshHost, read_host
from scheduler_core.providers.ssh.keys import open_key


class KeyLogin(SourceConfig):
    login: str = Field(default="", title="Login", description="The user on every host that names none of its own.")
    private_key: SecretStr = Field(
        title="Private key",
        description="Logs in to every host. Make one for Nodeyard alone, and add its public half to authorized_keys.",
        json_schema_extra=PASTED,
    )
    passphrase: SecretStr = Field(default=SecretStr(""), title="Passphrase", description="Of the key, if it has one.")
    connect_through: str = Field(
        default="",
        title="Connect through",
        description="A jump host for Nodeyard's own connections, which takes the same key. Empty for none.",
    )

    @property
    @abstractmethod
    def listed_hosts(self) -> list[SshHost]: ...

    @property
    def gateway(self) -> SshHost | None:
        return read_host(self.connect_through, self.login) if self.connect_through else None

    def secret_texts(self) -> Iterator[str]:
        yield from super().secret_texts()
        yield from re.findall(r"[A-Za-z0-9+/=]{16,}", self.private_key.get_secret_value())

    @field_validator("connect_through")
    @classmethod
    def _is_host(cls, text: str) -> str:
        if text:
            read_host(text)
        return text

    @field_validator("login")
    @classmethod
    def _is_login(cls, login: str) -> str:
        if login and not re.fullmatch(LOGIN, login, re.ASCII):
            raise ValueError("Enter a user name, such as nodeyard.")
        return login

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        for host in filter(None, [*self.listed_hosts, self.gateway]):
            if not host.login:
                raise ValueError(f"{host.name} has no login. Fill in login, or write it as user@{host.name}.")
        open_key(self.private_key.get_secret_value(), self.passphrase.get_secret_value())
        return self
