"""The quick ways to read and write give what the ORM gives."""

import uuid
from datetime import timedelta

from django.utils import timezone

from dashboard.base.bulk import delete_where, update_where
from dashboard.base.compiled import compiled
from dashboard.inventory.models import ServerGroup, Source


def stored(row):
    return [getattr(row, field.attname) for field in row._meta.concrete_fields]


def groups(ids, since, *, joined):
    rows = ServerGroup.objects.filter(pk__in=ids, name__contains="%s").exclude(source__synced_at__lt=since)
    return rows.select_related("source") if joined else rows.values_list("pk", "reported_members", "source__synced_at")


def test_a_compiled_query_gives_the_same_rows_for_any_arguments(db, django_assert_num_queries):
    now, quick = timezone.now(), compiled(groups)
    source = Source.objects.create(name="lab", kind="file", synced_at=now, config={"a": [1]})
    made = [ServerGroup.objects.create(name=f"{n} %s", source=source if n else None).pk for n in range(3)]
    counts = set()
    for ids in ([], made[:1], [*made, uuid.uuid4()]):
        for since in (now, now + timedelta(microseconds=1)):
            assert quick(ids, since, joined=False) == list(groups(ids, since, joined=False))
            with django_assert_num_queries(1):
                found = [(stored(it), it.source and stored(it.source)) for it in quick(ids, since, joined=True)]
            assert found == [(stored(it), it.source and stored(it.source)) for it in groups(ids, since, joined=True)]
            counts.add(len(found))
    assert counts == {0, 1, 3}


def test_only_the_rows_that_meet_every_condition_are_changed(db):
    now = timezone.now()
    first, second, third = (Source.objects.create(name=name, kind="file").pk for name in "abc")
    assert update_where(Source, {"pk": [first, second], "synced_at": None}, synced_at=now, config={"a": None}) == 2
    assert update_where(Source, {"pk": first, "synced_at": None}, error="late") == 0
    assert update_where(Source, {"pk": []}, error="nobody") == delete_where(Source, {"pk": []}) == 0
    assert delete_where(Source, {"synced_at": now, "name": "b"}) == 1
    left = Source.objects.values_list("pk", "synced_at", "config", "error")
    assert list(left) == [(first, now, {"a": None}, ""), (third, None, {}, "")]
