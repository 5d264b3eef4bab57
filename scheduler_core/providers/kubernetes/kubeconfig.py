"""A pasted kubeconfig, read as data: nothing in it makes this server run a program or open a file."""

import base64
import json
import re
import textwrap
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import yaml

# EKS and GKE end the tokens of kubectl create token after a day or two, whatever duration is asked for.
TOKEN_HINT = (
    "Make a service account for Nodeyard and a Secret of the type kubernetes.io/service-account-token for it, "
    "and put that Secret's token under user as token."
)
FLATTEN_HINT = "Paste the output of kubectl config view --minify --flatten --raw."
_SERVER = re.compile(r"https://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(/[\w./~%:@-]*)?", re.ASCII | re.IGNORECASE)
_REFUSED = {
    "exec": f"would run a program on this server. {TOKEN_HINT}",
    "auth-provider": f"signs in through a plug-in. {TOKEN_HINT}",
    "tokenFile": f"names a file on this server. {TOKEN_HINT}",
    "client-certificate": f"names a file on this server. {FLATTEN_HINT}",
    "client-key": f"names a file on this server. {FLATTEN_HINT}",
    "certificate-authority": f"names a file on this server. {FLATTEN_HINT}",
    "proxy-url": "is not supported. Give an address that this server reaches directly.",
    # Ignoring it would act with more rights than the admin meant to give.
    "as": f"acts as another user, which is not supported. {TOKEN_HINT}",
}


@dataclass(frozen=True, slots=True)
class ClusterAccess:
    """The current context. Certificates and the key are PEM text."""

    server: str
    namespace: str
    authority: str
    insecure: bool
    server_name: str
    certificate: str
    key: str = field(repr=False)
    token: str = field(repr=False)

    @property
    def token_expires_at(self) -> datetime | None:
        """As a JSON Web Token states it. A Secret's token has no end, and other tokens do not tell."""
        try:
            claims = json.loads(base64.urlsafe_b64decode(self.token.split(".")[1] + "=="))
            return datetime.fromtimestamp(claims["exp"], UTC)
        except (LookupError, ValueError, TypeError, OverflowError, OSError, RecursionError):
            return None


def read_kubeconfig(text: str) -> ClusterAccess:
    """Raises ValueError, with a message that repeats nothing of the text."""
    document = _document(text)
    context = _named(document, "context", document.get("current-context") or _only_context(document))
    cluster, user = _named(document, "cluster", context.get("cluster")), _named(document, "user", context.get("user"))
    for key, problem in _REFUSED.items():
        if user.get(key) or cluster.get(key):
            raise ValueError(f"The kubeconfig's {key} {problem}")
    if not _SERVER.fullmatch(server := _text(cluster, "server")):
        raise ValueError("The kubeconfig's server must start with https://, and have no user name, password or query.")
    access = ClusterAccess(
        server=server.rstrip("/"),
        namespace=_text(context, "namespace") or "default",
        authority=_pem(cluster, "certificate-authority-data"),
        insecure=cluster.get("insecure-skip-tls-verify") is True,
        server_name=_text(cluster, "tls-server-name"),
        certificate=_pem(user, "client-certificate-data"),
        key=_pem(user, "client-key-data"),
        token="".join(_text(user, "token").split()),  # a terminal may have wrapped it
    )
    if not re.fullmatch(r"[!-~]*", access.token):
        raise ValueError("The kubeconfig's token holds characters that no token has. Copy it again.")
    if bool(access.certificate) != bool(access.key) or not (access.token or access.key):
        raise ValueError(f"The kubeconfig's user has neither a token nor a certificate with its key. {TOKEN_HINT}")
    return access


def _document(text: str) -> dict[str, Any]:
    first, _, rest = text.lstrip("\ufeff").replace("\xa0", " ").partition("\n")
    # Text that was pasted with an indent has lost that of its first line only.
    indented = rest if first.rstrip().endswith(":") else textwrap.dedent(rest)
    try:
        document = yaml.safe_load(f"{first}\n{indented}".replace("\t", "  "))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(f"The kubeconfig is not valid YAML or JSON{where}. {FLATTEN_HINT}") from None
    if not isinstance(document, dict) or "clusters" not in document:
        raise ValueError(f"This is not the text of a kubeconfig. {FLATTEN_HINT}")
    return document


def _only_context(document: dict[str, Any]) -> object:
    match document:
        case {"contexts": [{"name": name}]}:
            return name
    return None


def _named(document: dict[str, Any], kind: str, name: object) -> dict[str, Any]:
    entries = document.get(f"{kind}s")
    for entry in entries if isinstance(entries, list) and isinstance(name, str | int) else ():
        if isinstance(entry, dict) and entry.get("name") == name and isinstance(found := entry.get(kind), dict):
            return found
    raise ValueError(f"The kubeconfig has no current {kind}. {FLATTEN_HINT}")


def _text(part: dict[str, Any], key: str) -> str:
    value = part.get(key) or ""
    if not isinstance(value, str | int):
        raise ValueError(f"The kubeconfig's {key} is not text.")
    if value in ("REDACTED", "DATA+OMITTED"):
        raise ValueError(f"kubectl has left out the kubeconfig's {key}. {FLATTEN_HINT}")
    return str(value).strip()


def _pem(part: dict[str, Any], key: str) -> str:
    written = _text(part, key)
    try:
        pem = base64.b64decode(written).decode("ascii")
    except ValueError:
        pem = ""
    if written and "-----END " not in pem:
        raise ValueError(f"The kubeconfig's {key} is damaged or cut short. {FLATTEN_HINT}")
    return pem
