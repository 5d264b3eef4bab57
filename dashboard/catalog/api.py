"""The API's routes for machine templates."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from ninja import Query, Router, Schema, Status
from pydantic import Field

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import User
from dashboard.base.api_puts import PutQuery, require_same_name
from dashboard.base.api_schemas import Body
from dashboard.base.paging import Listing, Window
from dashboard.base.refusals import Conflict, Invalid, NotFound
from dashboard.base.transactions import writing
from dashboard.catalog import machine_templates
from dashboard.catalog.models import MachineTemplate
from dashboard.catalog.resolving import find_template
from scheduler_core.model.requests.field_types import Several, Text

router = Router(tags=["Templates"])


class TemplateChange(Body):
    """A field that is given replaces the stored one whole; null empties it."""

    name: Text | None = None
    description: str | None = Field(None, pattern=r"^[^\x00]*$")
    request: dict[str, Any] | None = None
    locked: Several[Text] | None = None


class NewTemplate(TemplateChange):
    name: Text


class TemplateReply(Schema):
    name: str
    description: str
    request: dict[str, Any]
    locked: list[str]


@router.get("/templates", response=Listing[TemplateReply])
def list_templates(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    """Smallest first. Only admins are shown a start-up script, and no list has the values of variables."""
    return window.of(MachineTemplate.objects.all(), lambda template: _describe(template, request.user, is_listed=True))


@router.post("/templates", response={201: TemplateReply})
def create_template(request: UserRequest, body: NewTemplate) -> Status[dict[str, Any]]:
    require_admin(request.user)
    return Status(201, _describe(_save(MachineTemplate(), body), request.user))


@router.get("/templates/{name}", response=TemplateReply)
def read_template(request: UserRequest, name: str) -> dict[str, Any]:
    return _describe(_named(name), request.user)


@router.put("/templates/{name}", response={200: TemplateReply, 201: TemplateReply})
def put_template(
    request: UserRequest, name: str, body: TemplateChange, query: Query[PutQuery]
) -> Status[dict[str, Any]]:
    """Creates or replaces it. A field that is left out is emptied."""
    require_admin(request.user)
    require_same_name(name, body.name)
    with query.writing():
        stored = find_template(name)
        template = stored or MachineTemplate(name=name)
        _save(template, TemplateChange(**body.model_dump(exclude={"name"})))
        return Status(200 if stored else 201, _describe(template, request.user))


@router.patch("/templates/{name}", response=TemplateReply)
def change_template(request: UserRequest, name: str, body: TemplateChange) -> dict[str, Any]:
    """Machines already launched from it stay as they are."""
    require_admin(request.user)
    with writing():
        return _describe(_save(_named(name), body), request.user)


@router.delete("/templates/{name}", response={204: None})
def delete_template(request: UserRequest, name: str) -> Status[None]:
    """Machines already launched from it stay as they are."""
    require_admin(request.user)
    machine_templates.delete_template(_named(name))
    return Status(204, None)


def _named(name: str) -> MachineTemplate:
    if template := find_template(name):
        return template
    raise NotFound(f"There is no template named {name[:63]}.")


def _save(template: MachineTemplate, change: TemplateChange) -> MachineTemplate:
    for name, value in change.model_dump(exclude_unset=True).items():
        setattr(template, name, value or getattr(MachineTemplate(), name))
    try:
        template.clean_fields(exclude=["request"])
        if change.request:
            machine_templates.require_named_things(template.resolved().request)
        machine_templates.save_template(template)
    except ValidationError as error:
        faults = error.message_dict
        raise Invalid(" ".join(f"{name}: {faults[name][0]}" for name in faults), fields=list(faults)) from None
    except IntegrityError:
        raise Conflict(f"There is already a template named {template.name}.") from None
    return template


def _describe(template: MachineTemplate, reader: User, *, is_listed: bool = False) -> dict[str, Any]:
    document = dict(template.request)
    if (is_listed or not reader.is_admin) and (env := (document.get("machine") or {}).get("env")):
        document["machine"] = document["machine"] | {"env": dict.fromkeys(env)}
    if not reader.is_admin and document.get("machine"):
        document["machine"] = {name: value for name, value in document["machine"].items() if name != "startup_script"}
    return {"name": template.name, "description": template.description, "request": document, "locked": template.locked}
