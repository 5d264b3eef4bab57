"""Why a command ends badly. `main` shows the sentence and exits with the code."""

import json
from typing import Any

from nyard.times import with_clocks

FAILED, NO_CAPACITY, NOT_THE_COMMANDS = 1, 3, 255


class Failure(Exception):
    exit_code = FAILED


class Refused(Failure):
    """The server answered with an error."""

    def __init__(self, status: int, body: bytes) -> None:
        reply = _api_error(body) or {"detail": f"The server answered {status}, and not as Nodeyard's API does."}
        hints = [f"\n  {suggestion['text']}" for suggestion in reply.get("suggestions", ())]
        if status == 401:
            reply["detail"] = "The server does not accept the token. Make one on your profile page and run nyard login."
        super().__init__(with_clocks("".join([reply["detail"], *hints])))
        self.status = status
        self.code: str = reply.get("code", "")
        if self.code == "no_room":
            self.exit_code = NO_CAPACITY


def _api_error(body: bytes) -> dict[str, Any] | None:
    try:
        reply = json.loads(body)
    except ValueError:
        return None
    return reply if isinstance(reply, dict) and isinstance(reply.get("detail"), str) else None


def unreachable(url: str, cause: object) -> Failure:
    advice = ""
    if "CERTIFICATE_VERIFY_FAILED" in str(cause):
        advice = " If your team has its own certificate authority, set SSL_CERT_FILE to its certificate."
    return Failure(f"Cannot reach {url}: {str(cause).rstrip('.')}.{advice}")
