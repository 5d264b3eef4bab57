"""Secrets that are shown once and stored only as a digest."""

import hashlib
import secrets


def new_secret() -> str:
    return secrets.token_hex(24)


def digest_of(secret: str) -> str:
    # 192 random bits cannot be guessed, so a slow password hash would only add to every API call.
    return hashlib.sha256(secret.encode()).hexdigest()
