from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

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


def update_where(model: type[models.Model], where: Mapping[str, Any], **values: Any) -> int:
    """`filter(**where).update(**values)` at a fifth of the cost, for plain values. A list stands for `__in`."""
    database = connections["default"]
    fields = [_field(model, name) for name in values]
    changes = ", ".join(f"{database.ops.quote_name(field.column)} = %s" for field in fields)
    params = [field.get_db_prep_save(value, database) for field, value in zip(fields, values.values(), strict=True)]
    return _run_where(f"UPDATE {model._meta.db_table} SET {changes}", params, model, where)


def delete_where(model: type[models.Model], where: Mapping[str, Any]) -> int:
    """Likewise, for rows to which no other refers."""
    return _run_where(f"DELETE FROM {model._meta.db_table}", [], model, where)


def _run_where(sql: str, params: list[Any], model: type[models.Model], where: Mapping[str, Any]) -> int:
    database, conditions = connections["default"], []
    for name, wanted in where.items():
        field, choices = _field(model, name), wanted if isinstance(wanted, list) else [wanted]
        column = database.ops.quote_name(field.column)
        if not choices:
            return 0
        if wanted is None:
            conditions.append(f"{column} IS NULL")
        else:
            conditions.append(f"{column} IN ({', '.join(['%s'] * len(choices))})")
            params += [field.get_db_prep_value(choice, database) for choice in choices]
    with database.cursor() as cursor:
        cursor.execute(f"{sql} WHERE {' AND '.join(conditions)}", params)
        return int(cursor.rowcount)


def _field(model: type[models.Model], name: str) -> Any:
    return model._meta.pk if name == "pk" else model._meta.get_field(name)
