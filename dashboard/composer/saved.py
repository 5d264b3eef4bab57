"""Saving, finding and overwriting a user's queries."""

from typing import Any

from django.utils.crypto import constant_time_compare

from dashboard.accounts.audit import record, record_change
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict, Invalid, NotFound
from dashboard.base.transactions import writing
from dashboard.composer.draft import Texts
from dashboard.composer.models import MAX_NAME_CHARACTERS, SavedQuery
from scheduler_core.model.errors import InvalidInput

MAX_QUERIES = 100


def find_query(user: User, number: str) -> SavedQuery:
    if query := next((query for query in user.saved_queries.defer("request") if str(query.pk) == number), None):
        return query
    raise NotFound("You have no such saved query. If it is somebody else's, ask them for its link.")


def shared_query(number: int, signature: str) -> SavedQuery:
    query = SavedQuery.objects.filter(pk=number).first()
    if query and constant_time_compare(signature, query.signature):
        return query
    raise NotFound("There is no such saved query. Its owner may have deleted it.")


@writing()
def save_query(user: User, name: str, document: dict[str, Any], page: Texts | None = None) -> SavedQuery:
    _refuse_secrets(document)
    name = " ".join(name.split())
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise Invalid(f"Give the query a name of up to {MAX_NAME_CHARACTERS} characters.")
    taken = {known.casefold() for known in user.saved_queries.values_list("name", flat=True)}
    if name.casefold() in taken:
        raise Conflict(f"You already have a query named {name}. Choose another name, or overwrite it in Saved queries.")
    if len(taken) >= MAX_QUERIES:
        raise Conflict(f"You have {MAX_QUERIES} saved queries, which is the most. Delete one first.")
    record("saved query", name)
    return user.saved_queries.create(name=name, request=document, page=page)


@writing()
def overwrite_query(query: SavedQuery, document: dict[str, Any], page: Texts) -> None:
    _refuse_secrets(document)
    before, after = query.request | (query.page or {}), document | page
    record_change("saved query", query.name, before, after)
    query.request, query.page = document, page
    query.save(update_fields=["request", "page"])


@writing()
def delete_query(query: SavedQuery) -> None:
    if query.delete()[0]:
        record("deleted query", query.name)


def _refuse_secrets(document: dict[str, Any]) -> None:
    for field, secret in (("ssh_private", "a private key"), ("env", "variables, which may be secrets")):
        if document.get("machine", {}).get(field):
            raise InvalidInput(f"A saved query cannot hold {secret}. Empty that field, then save.", f"machine.{field}")
