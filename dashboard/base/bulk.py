from collections.abc import Iterator, Sequence
from typing import TypeVar

from django.db import connections, models

T = TypeVar("T")


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def insert_many(rows: Sequence[models.Model], *, keep_ids: bool = False) -> None:
    """`bulk_create` for thousands of alike rows, several times faster: one statement, and a value that repeats from
    one row to the next is converted once. It does not read back automatic ids."""
    if not rows:
        return
    meta, database = rows[0]._meta, connections["default"]
    fields = [field for field in meta.concrete_fields if keep_ids or field is not meta.auto_field]
    columns = []
    for field in fields:
        last, converted, column = object(), None, []
        for row in rows:
            if (value := getattr(row, field.attname)) != last:
                last, converted = value, field.get_db_prep_save(value, database)
            column.append(converted)
        columns.append(column)
    quote = database.ops.quote_name
    names, places = ", ".join(quote(str(field.column)) for field in fields), ", ".join(["%s"] * len(fields))
    insert, values = f"INSERT INTO {quote(meta.db_table)} ({names}) VALUES", list(zip(*columns, strict=True))
    with database.cursor() as cursor:
        if database.vendor == "sqlite":
            cursor.executemany(f"{insert} ({places})", values)
        else:
            # psycopg's executemany is a pipeline, and PostgreSQL never times out a process that freezes inside one.
            all_places = ", ".join([f"({places})"] * len(values))
            cursor.execute(f"{insert} {all_places}", [value for row in values for value in row])
    for row in rows:
        row._state.adding, row._state.db = False, database.alias
