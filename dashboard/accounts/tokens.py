"""API tokens: making one, and finding who sent one."""

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja.security import HttpBearer

from dashboard.accounts.access import require_active
from dashboard.accounts.audit import record
from dashboard.accounts.digests import digest_of, new_secret
from dashboard.accounts.models import User
from dashboard.accounts.rate_limits import Rate
from dashboard.accounts.settings import api_requests_per_minute
from dashboard.base.compiled import compiled
from dashboard.base.transactions import recording

# Lets a person, or a secret scanner, tell what a stray token opens.
PREFIX = "nodeyard_"


@recording()
def make_token(user: User, name: str) -> str:
    require_active(user)
    token = PREFIX + new_secret()
    user.api_tokens.create(name=name, digest=digest_of(token))
    record("made an API token for", user.username, detail=name)
    return token


def count_request(token: str) -> None:
    if most := api_requests_per_minute():
        Rate("api", most, 60, f"A token may make {most:,} requests a minute.").count(token.strip())


@compiled
def _holders(digest: str) -> QuerySet[User]:
    return User.objects.filter(api_tokens__digest=digest, is_active=True)


def holder_of(token: str) -> User | None:
    return next(iter(_holders(digest_of(token.strip()))), None)


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := holder_of(token):
            request.user = user
            count_request(token)
        return user
