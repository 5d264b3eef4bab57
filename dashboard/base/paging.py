"""The shape of every list in the API."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from ninja import Field, Schema
from pydantic import BaseModel

T = TypeVar("T")


class Listing(BaseModel, Generic[T]):
    count: int
    items: list[T]


class Window(Schema):
    limit: int = Field(100, ge=0, le=1000)
    offset: int = Field(0, ge=0, le=2**31)

    def of(self, rows: QuerySet[Any] | Sequence[Any], describe: Callable[[Any], Any]) -> dict[str, Any]:
        count = rows.count() if isinstance(rows, QuerySet) else len(rows)
        return {"count": count, "items": [describe(row) for row in rows[self.offset : self.offset + self.limit]]}
