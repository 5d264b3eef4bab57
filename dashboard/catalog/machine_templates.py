"""Saving and deleting machine templates. The API and the admin both come here."""

from django.forms import model_to_dict

from dashboard.accounts.audit import State, changed_fields, record
from dashboard.base.stored_requests import follow_rename
from dashboard.base.transactions import writing
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import ServerGroup, Source
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.layers import SYNONYMS, without_synonyms
from scheduler_core.model.requests.parsing import parse_values
from scheduler_core.model.requests.paths import did_you_mean, nest, paths_under
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.rules.conditions import same_text


@writing()
def save_template(template: MachineTemplate) -> None:
    stored = MachineTemplate.objects.filter(pk=template.pk).first()
    is_same = stored is not None and model_to_dict(stored) == model_to_dict(template)
    # Encrypting its variables anew would change a row that means what it did.
    template.save(update_fields=["gpus", "cpus", "memory_gib"] if is_same else None)
    if stored:
        follow_rename("template", stored.name, template.name)
    if stored is None:
        record("added machine template", template.name)
    # Where only a spelling changed, that is the change.
    elif fields := changed_fields(meaning_of(stored), meaning_of(template)) or changed_fields(
        model_to_dict(stored), model_to_dict(template)
    ):
        record("changed machine template", template.name, fields=fields)


@writing()
def delete_template(template: MachineTemplate) -> None:
    if template.delete()[0]:
        record("deleted machine template", template.name)


def meaning_of(template: MachineTemplate) -> State:
    """The same for every spelling of one template, such as `1d` and `86400`, or a lock on a part and on its fields."""
    values = without_synonyms(parse_values(template.request))
    return {
        "name": template.name,
        "description": template.description,
        "request": nest({path: value for path, value in values.items() if value not in (None, "", [], {})}),
        "locked": {SYNONYMS.get(path, path) for lock in template.locked for path in paths_under(lock)},
    }


def require_named_things(request: Request) -> None:
    """The sources and the server group that a template names must exist."""
    _require_sources(request.filters.sources or [])
    if request.hints.group:
        _require_group(request.hints.group)


def _require_sources(names: list[str]) -> None:
    known = list(Source.objects.values_list("name", flat=True))
    for name in names:
        if not any(same_text(one, name) for one in known):
            problem = f"there is no source named “{name}”.{did_you_mean(name, known)}"
            raise InvalidInput(f"filters.sources: {problem}", "filters.sources")


def _require_group(group_id: str) -> None:
    known = {str(pk): name for pk, name in ServerGroup.objects.values_list("id", "name")}
    if group_id.lower() not in known:
        advice = did_you_mean(group_id, (f"{pk} ({name})" for pk, name in known.items()))
        raise InvalidInput(f"hints.group: there is no server group with the id “{group_id}”.{advice}", "hints.group")
