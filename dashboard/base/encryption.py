"""Secrets at rest, under a key derived from the installation's secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

from dashboard.base.refusals import Conflict


def _fernet() -> Fernet:
    key = salted_hmac("nodeyard.encryption", "fernet", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt(text: str) -> str:
    return _fernet().encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    try:
        return _fernet().decrypt(token).decode()
    except InvalidToken:
        raise Conflict(
            "This was encrypted under another secret key. Restore NODEYARD_SECRET_KEY, or the file secret-key in the "
            "data folder."
        ) from None
