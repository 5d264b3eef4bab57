"""Making, changing and deleting node templates. The API, the admin and the demo all come here.

Each takes the fleet's lock, as node groups do, so no group can take up a template that is being changed.
"""

from collections.abc import Mapping
from typing import Any

from django.db.models import Q, QuerySet

from dashboard.accounts.audit import record, record_change
from dashboard.background.dispatching import dispatch
from dashboard.base.refusals import Conflict, Invalid, NotFound
from dashboard.base.transactions import writing
from dashboard.catalog.tenancy import provider_requests
from dashboard.catalog.tenancy.models import NodeTemplate, NodeType, Status
from dashboard.inventory.revisions import changing_fleet
from scheduler_core.model.node_templates import node_template as core
from scheduler_core.model.node_templates.node_types import choose_type, faults


def template_named(name: str) -> NodeTemplate:
    if template := NodeTemplate.objects.filter(name=name).first():
        return template
    raise NotFound(f"There is no node template named {name[:63]}.")


def add_template(wanted: core.NodeTemplate) -> tuple[NodeTemplate, bool]:
    """The template and whether it is new. A repeated `request_id` gives the first one."""
    with changing_fleet():
        _finish_deleting()
        if wanted.request_id and (first := NodeTemplate.objects.filter(request_id=wanted.request_id).first()):
            return first, False
        template = NodeTemplate(request_id=wanted.request_id, status=Status.CREATING)
        _save(template, wanted)
        record("added node template", template.name)
        dispatch("settle_templates")
    return template, True


def change_template(name: str, changes: Mapping[str, Any]) -> NodeTemplate:
    """A field that is given replaces the stored one whole."""
    with changing_fleet():
        template = template_named(name)
        _require_unused(template, "changed. Make a copy and edit that")
        if template.status == Status.DELETING:
            raise Conflict(f"The node template {name} is being deleted.")
        if template.is_at_provider:
            raise Conflict(f"The node template {name} is on {template.source}, where none can change. Make a copy.")
        standing = template.status, template.native_name
        template.native_name = ""  # if its source was deleted, it is now no longer the one that is there
        if template.status == Status.INVALID:
            template.status, template.problem = Status.CREATING, ""
            dispatch("settle_templates")
        _finish_deleting()
        stored = template.document()
        if changes.get("request_id", stored["request_id"]) != stored["request_id"]:
            raise Invalid("request_id cannot change.", fields=["request_id"])
        _save(template, core.NodeTemplate.model_validate(stored | _with_one_way_to_a_type(template, changes)))
        is_changed = record_change("changed node template", template.name, stored, template.document())
        if not is_changed and (template.status, template.native_name) != standing:
            record("changed node template", template.name, fields=["status"])  # saving it was a second try
    return template


def put_template(wanted: core.NodeTemplate) -> tuple[NodeTemplate, bool]:
    """The template and whether it is new. One that already is as wanted may be in use, since nothing changes."""
    with writing():
        stored = NodeTemplate.objects.filter(name=wanted.name).exclude(status=Status.DELETING).first()
        if stored is None:
            return add_template(wanted.model_copy(update={"request_id": None}))
        if _as_stored(wanted) == _as_stored(stored.as_core()):
            return stored, False
        return change_template(wanted.name, _as_stored(wanted)), False


def _as_stored(template: core.NodeTemplate) -> dict[str, Any]:
    fields = template.model_dump(exclude={"request_id"})
    if flexibility := fields["node_type_flexibility"]:
        fields["node_type_flexibility"] = {name: amount or "any" for name, amount in flexibility.items()}
    return fields


def _with_one_way_to_a_type(template: NodeTemplate, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new type ends the flexibility, and the other way round. A reply holds both, and may be sent back edited."""
    if not changes.get("node_type_flexibility"):
        return {"node_type_flexibility": None, **changes} if changes.get("node_type") else dict(changes)
    if changes.get("node_type") in (None, template.node_type.name):
        return {**changes, "node_type": ""}
    return dict(changes)


def delete_template(name: str) -> None:
    with changing_fleet():
        template = template_named(name)
        _require_unused(template, "deleted")
        if template.status != Status.DELETING:
            record("deleted node template", name)
        if template.is_at_provider:
            provider_requests.ask(template, Status.DELETING)
            return
        template.status = Status.DELETING
        template.save(update_fields=["status"])
        dispatch("settle_templates")


def check_type_still_serves(node_type: NodeType) -> None:
    """After a change to the type, in the same transaction."""
    changed = node_type.as_core()
    for template in node_type.templates.exclude(status=Status.DELETING):
        for fault in faults(template.as_core(), changed):
            raise Conflict(f"The node template {template.name} could no longer have this type ({fault})")


def _require_unused(template: NodeTemplate, what: str) -> None:
    if group := template.groups.first():
        raise Conflict(f"The node group {group.name} uses the node template {template.name}, so it cannot be {what}.")


def _save(template: NodeTemplate, wanted: core.NodeTemplate) -> None:
    types = {row.name: row for row in NodeType.objects.prefetch_related("gpu_sets")}
    template.node_type = types[choose_type(wanted, [row.as_core() for row in types.values()]).name]
    if NodeTemplate.objects.filter(name=wanted.name).exclude(pk=template.pk).exists():
        raise Conflict(f"There is already a node template named {wanted.name}.", fields=["name"])
    write_fields(template, wanted)
    provider_requests.send_if_project_is_connected(template)


def write_fields(template: NodeTemplate, wanted: core.NodeTemplate) -> None:
    """All but its node type, unchecked."""
    for field in ("name", "description", "project", "region", "cpu_overcommit_type"):
        setattr(template, field, getattr(wanted, field))
    for field in core.Flexibility.model_fields:
        amount = wanted.node_type_flexibility and (getattr(wanted.node_type_flexibility, field) or "any")
        setattr(template, f"least_{field}", amount or "")
    template.server_binding = wanted.server_binding.type
    template.save()
    for rows in (template.labels, template.accelerators, template.disks):
        rows.all().delete()
    for key, value in wanted.node_affinity_labels.items():
        template.labels.create(key=key, value=value)
    for accelerator in wanted.accelerators:
        template.accelerators.create(**accelerator.model_dump())
    for disk in wanted.disks:
        template.disks.create(**disk.model_dump())


def settle_templates() -> None:
    """Each step is one guarded write, so it is safe to repeat and needs no lease."""
    with writing():
        _only_here().filter(status=Status.CREATING).update(status=Status.READY)
        _finish_deleting()


def _only_here() -> QuerySet[NodeTemplate]:
    return NodeTemplate.objects.filter(Q(source=None) | Q(native_name=""))


def _finish_deleting() -> None:
    _only_here().filter(status=Status.DELETING).delete()
