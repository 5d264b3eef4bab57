"""What one run of a task leaves for the next, which may be in another worker. Losing it costs only some extra work."""

from functools import cache, cached_property
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from django.conf import settings
from pydantic import TypeAdapter, ValidationError

if TYPE_CHECKING:
    from redis import Redis

PREFIX = "nodeyard:"
# Short, since a request waits while its task is sent.
REDIS_TIMEOUTS = {"socket_connect_timeout": 1, "socket_timeout": 3}
KEPT_SECONDS = 3600

Value = TypeVar("Value")


def redis() -> "Redis":
    return _client(settings.REDIS_URL)


@cache
def _client(url: str) -> "Redis":
    from redis import Redis  # an extra

    return Redis.from_url(url, **REDIS_TIMEOUTS)


class Memory(Generic[Value]):
    """In Redis if there is one, and otherwise in this process."""

    def __init__(self, name: str, kind: type[Value]) -> None:
        self._prefix, self._kind = f"{PREFIX}{name}:", kind
        self._here: dict[str, Value] = {}

    @cached_property
    def _json(self) -> TypeAdapter[Value]:
        return TypeAdapter(self._kind)

    def get(self, key: str) -> Value | None:
        if not settings.REDIS_URL:
            return self._here.get(key)
        try:
            return self._json.validate_json(cast(bytes, redis().get(self._prefix + key) or b""))
        except ValidationError:  # there is none, or it is another release's
            return None

    def put(self, key: str, value: Value) -> None:
        if settings.REDIS_URL:
            redis().set(self._prefix + key, self._json.dump_json(value), ex=KEPT_SECONDS)
        else:
            self._here[key] = value

    def forget(self, key: str) -> None:
        if settings.REDIS_URL:
            redis().delete(self._prefix + key)
        else:
            self._here.pop(key, None)

    def clear(self) -> None:
        """As a restart does without Redis."""
        self._here.clear()
