"""For the queries of every launch and reconcile. Django takes far longer to word one than the database to run it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, QuerySet
from django.db.models.query import ModelIterable, get_related_populators  # type: ignore[attr-defined]

from dashboard.base.transactions import Kind, LockingQuerySet, open_kind

P = ParamSpec("P")
Row = TypeVar("Row")


def compiled(query: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """Makes the SQL of a function's query once, and runs that. It gives models, or the tuples of `values_list`.

    The function gets placeholders for its positional arguments, which are values of their columns' types, or lists of
    them for `__in`. So it must only pass them to `filter`, and read nothing that changes, such as the time. Keyword
    arguments reach it as they are, and each set of them has its own SQL.
    """

    @cache
    def statement(count: int, options: tuple[Any, ...], kind: Kind | None) -> _Statement:
        rows = query(*map(_Slot, range(count)), **dict(options))  # type: ignore[arg-type]
        return _Statement(rows.as_loaded() if isinstance(rows, LockingQuerySet) else rows)

    @wraps(query)
    def run(*args: P.args, **options: P.kwargs) -> list[Row]:
        return statement(len(args), tuple(options.items()), open_kind()).fetch(args)

    return run


class _Slot(Expression):
    def __init__(self, place: int) -> None:
        super().__init__()
        self.place = place

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return "%s", [self]


class _Statement:
    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        self._compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._params = self._compiler.as_sql()
        select, info = self._compiler.select, self._compiler.klass_info
        self._converters = self._compiler.get_converters([column for column, _, _ in select])
        self._model = rows.model if rows._iterable_class is ModelIterable else None
        if self._model:
            self._names = [select[place][0].target.attname for place in info["select_fields"]]
            self._related = get_related_populators(info, select, DEFAULT_DB_ALIAS)

    def fetch(self, values: Sequence[Any]) -> list[Any]:
        database = connections[DEFAULT_DB_ALIAS]
        marks, params = [], []
        for param in self._params:
            if not isinstance(param, _Slot):
                filled = [param]
            else:
                value = values[param.place]
                filled = [_adapted(one, database) for one in (value if isinstance(value, list) else [value])]
            marks.append(", ".join(["%s"] * len(filled)) or "NULL")
            params += filled
        with database.cursor() as cursor:
            cursor.execute(self._sql.replace("%%", "%%%%") % tuple(marks), params)
            rows = cursor.fetchall()
        return list(map(self._build, self._compiler.apply_converters(rows, self._converters)))

    def _build(self, row: list[Any]) -> Any:
        if self._model is None:
            return tuple(row)
        made = self._model.from_db(DEFAULT_DB_ALIAS, self._names, row[: len(self._names)])
        for related in self._related:
            related.populate(row, made)
        return made


def _adapted(value: Any, database: Any) -> Any:
    if isinstance(value, UUID) and not database.features.has_native_uuid_field:
        return value.hex
    return database.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
