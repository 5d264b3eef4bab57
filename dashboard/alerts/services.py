"""The services that an alert may go to, and one message to one of them, through Apprise.

Apprise is imported only on use. Its own words may repeat an address, so none of them is shown or logged.
"""

import re
import unicodedata
from typing import TYPE_CHECKING

from dashboard.base.refusals import Invalid

if TYPE_CHECKING:
    from apprise import AppriseAsset, NotifyBase

SEND_SECONDS = 15
MAX_ADDRESS_LENGTH = 2000
# Only these, since others of Apprise's act on the server's own computer, and each release of it adds more.
SCHEMES = frozenset(
    [
        *("slack", "discord", "mmost", "mmosts", "rocket", "rockets", "zulip", "matrix", "matrixs", "tgram"),
        *("telegram", "workflow", "workflows", "gchat", "wxteams", "webex", "signal", "signals", "nctalk", "nctalks"),
        *("feishu", "lark", "dingtalk", "wecombot"),
        *("ntfy", "ntfys", "gotify", "gotifys", "pover", "pbul", "bark", "barks", "pagerduty", "opsgenie"),
        *("json", "jsons", "form", "forms", "xml", "xmls", "apprise", "apprises"),
    ]
)
# The first reads a file of the server's. The second would pass a failure off as a success.
_REFUSED_OPTIONS = ("template", "optional")
# Wide twins of what some chat reads as a mention, markup or a link. An underscore within a word is none of those.
_MARKUP = re.compile(r"[@#<>\[\]*~`|\\]|:(?=//)|(?<![^\W_])_|_(?![^\W_])")
_TO_WIDE = 0xFEE0


class NotSent(Exception):
    """Its message is ours, and fit to show."""


def checked_address(text: str) -> tuple[str, str]:
    """As it is stored, and its service's scheme. Slack's, Discord's and some others' own https addresses work too."""
    address = text.strip().strip("\"'<>")
    if len(address) > MAX_ADDRESS_LENGTH or not address.isprintable() or " " in address:
        raise _invalid(f"Give one address, without spaces, of at most {MAX_ADDRESS_LENGTH:,} characters.")
    return address, _service(address)[0]


def as_plain_text(text: str) -> str:
    """Names and causes are other people's words, and no one way of escaping works in every chat."""
    kept = "".join(one for one in text if one == "\n" or not unicodedata.category(one).startswith("C"))
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_WIDE), kept)


def send(address: str, title: str, text: str, link: str, *, is_trouble: bool) -> None:
    from apprise import Apprise, AppriseResultStatus, NotifyFormat, NotifyType

    try:
        service = _service(address)[1]
    except Invalid as refusal:  # since Apprise was upgraded
        raise NotSent(str(refusal)) from None
    sender = Apprise(service, asset=_asset())
    body, kind = f"{as_plain_text(text)}\n{link}", NotifyType.WARNING if is_trouble else NotifyType.SUCCESS
    with sender.notify(body, as_plain_text(title), kind, NotifyFormat.TEXT, timeout=SEND_SECONDS) as result:
        if result:
            return
        if result.status == AppriseResultStatus.TIMEOUT:
            raise NotSent(f"The service did not answer within {SEND_SECONDS} seconds.")
        said = " ".join(entry.message for entry in result.logs())
    if status := re.search(r"error=([1-5]\d\d)\b", said):
        raise NotSent(f"The service answered with the HTTP status {status[1]}.")
    raise NotSent("The service cannot be reached." if "connection" in said.lower() else "The service did not take it.")


def _service(address: str) -> tuple[str, "NotifyBase"]:
    from apprise import Apprise
    from apprise.plugins import url_to_dict

    written = address.partition("://")[0].lower()
    if written not in SCHEMES | {"http", "https"}:
        raise _invalid(
            "That is not the address of a chat, push or webhook service that Nodeyard sends to. One starts like "
            "slack://, ntfys:// or jsons://. Other services are reached through an Apprise server, as apprises://."
        )
    try:
        parts = url_to_dict(address)  # type: ignore[no-untyped-call]
    except ValueError:
        parts = None
    if written.startswith("http") and not (parts and parts["schema"] in SCHEMES):
        ours = written.replace("http", "json")
        raise _invalid(f"No service is known by that web address. For a webhook, write {ours}:// for {written}://.")
    if refused := [name for name in _REFUSED_OPTIONS if parts and (parts.get(name) or name in parts.get("qsd", ()))]:
        raise _invalid(f"Leave out the option {refused[0]}.")
    if not parts or (service := Apprise.instantiate(parts, _asset())) is None:
        raise _invalid(f"The address lacks a part that {written}:// needs, or one is misspelt.")
    return parts["schema"], service


def _asset() -> "AppriseAsset":
    """Without Apprise's icons, which a chat would fetch from a third party. A redirect could carry a token off."""
    from apprise import AppriseAsset

    return AppriseAsset(
        app_id="Nodeyard", app_desc="Nodeyard", app_url="", image_url_mask="", image_url_logo="", http_redirects=False
    )


def _invalid(message: str) -> Invalid:
    return Invalid(message, fields=["address"])
