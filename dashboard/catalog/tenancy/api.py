"""The API's routes for node templates and node groups."""

from datetime import datetime
from typing import Annotated, Any, Literal

from django.conf import settings
from ninja import Query, Router, Status
from pydantic import AfterValidator, BaseModel, Field

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.api_puts import PutQuery, require_same_name
from dashboard.base.api_schemas import Body
from dashboard.base.paging import Listing, Window
from dashboard.base.refusals import Invalid
from dashboard.catalog.tenancy import node_groups, node_templates
from dashboard.catalog.tenancy.models import NodeGroup, NodeTemplate
from scheduler_core.model.node_templates import node_template as core
from scheduler_core.model.requests.field_types import NUMERIC, Text

router = Router(tags=["Node templates and node groups"])

_STATUS_MESSAGES = {"CREATING": "Being created.", "READY": "Ready for node groups.", "DELETING": "Being deleted."}


class NodeTemplateOut(core.NodeTemplate):
    """With `node_type_flexibility`, `node_type` is what that resolved to."""

    id: int
    kind: Literal["compute#nodeTemplate"] = "compute#nodeTemplate"
    self_link: str
    creation_timestamp: datetime
    status: str
    status_message: str
    source: str | None  # whose provider holds it too


def _template_out(request: UserRequest, template: NodeTemplate) -> dict[str, Any]:
    path = f"/api/v1/node-templates/{template.name}"
    return template.document() | {
        "id": template.pk,
        "node_type": template.node_type.name,
        "self_link": settings.SITE_URL + path if settings.SITE_URL else request.build_absolute_uri(path),
        "creation_timestamp": template.created_at,
        "status": template.status,
        "status_message": template.problem or _STATUS_MESSAGES[template.status],
        "source": template.source.name if template.source and template.is_at_provider else None,
    }


@router.get("/node-templates", response=Listing[NodeTemplateOut])
def list_node_templates(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    templates = NodeTemplate.objects.select_related("node_type", "source").prefetch_related(
        "labels", "accelerators", "disks"
    )
    return window.of(templates, lambda template: _template_out(request, template))


@router.post("/node-templates", response={200: NodeTemplateOut, 201: NodeTemplateOut})
def add_node_template(request: UserRequest, body: core.NodeTemplate) -> Status[dict[str, Any]]:
    """A repeated `request_id` answers 200 with the first template."""
    require_admin(request.user)
    template, is_new = node_templates.add_template(body)
    return Status(201 if is_new else 200, _template_out(request, template))


@router.get("/node-templates/{name}", response=NodeTemplateOut)
def read_node_template(request: UserRequest, name: str) -> dict[str, Any]:
    return _template_out(request, node_templates.template_named(name))


def _checked_name(in_path: str, in_body: str | None) -> str:
    require_same_name(in_path, in_body)
    try:
        return core.check_name(in_path)
    except ValueError as error:
        raise Invalid(f"name: {error}.", fields=["name"]) from None


@router.put("/node-templates/{name}", response={200: NodeTemplateOut, 201: NodeTemplateOut})
def put_node_template(
    request: UserRequest, name: str, body: core.NodeTemplateFields, query: Query[PutQuery]
) -> Status[dict[str, Any]]:
    """Creates or replaces it. While a node group uses it, any difference is 409. `request_id` is ignored."""
    require_admin(request.user)
    wanted = core.NodeTemplate.model_validate(body.model_dump() | {"name": _checked_name(name, body.name)})
    with query.writing():
        template, is_new = node_templates.put_template(wanted)
        return Status(201 if is_new else 200, _template_out(request, template))


@router.patch("/node-templates/{name}", response=NodeTemplateOut)
def change_node_template(request: UserRequest, name: str, body: core.NodeTemplateFields) -> dict[str, Any]:
    """Only while no node group uses it."""
    require_admin(request.user)
    changes = body.model_dump(include=body.model_fields_set)
    return _template_out(request, node_templates.change_template(name, changes | {"name": body.name or name}))


@router.delete("/node-templates/{name}", response={204: None})
def delete_node_template(request: UserRequest, name: str) -> Status[None]:
    """It reads as DELETING for a moment. Its name is free at once, unless a provider must delete it first."""
    require_admin(request.user)
    node_templates.delete_template(name)
    return Status(204, None)


_NodeId = Annotated[int, Field(ge=0, lt=2**63), NUMERIC]


class NodeGroupChange(Body):
    name: Text | None = None
    node_template: Text | None = None
    source: Text | None = None
    size: Annotated[int, Field(ge=0, le=node_groups.MAX_SIZE), NUMERIC] | None = None
    nodes: Annotated[list[_NodeId], Field(max_length=node_groups.MAX_ADOPTED)] | None = None
    zone: Annotated[Text, AfterValidator(str.lower)] | None = None
    accept_billing: bool = Field(False, description="Needed to make or grow a group whose nodes a cloud bills for.")
    # So that a reply can be sent back edited.
    status: Text | None = Field(None, exclude=True, description="Ignored.")
    status_message: str | None = Field(None, exclude=True, description="Ignored.")


class WholeNodeGroup(NodeGroupChange):
    node_template: Text
    source: Text


class NodeGroupIn(WholeNodeGroup):
    name: core.ResourceName


class NodeGroupOut(BaseModel):
    name: str
    node_template: str
    source: str
    size: int
    nodes: list[int]
    zone: str | None
    status: str
    status_message: str


def _group_out(group: NodeGroup) -> NodeGroupOut:
    ids = sorted(member.node_id for member in group.members.all())
    return NodeGroupOut(
        name=group.name,
        node_template=group.node_template.name,
        source=group.source.name,
        size=len(ids) if group.billed_nodes is None else group.billed_nodes,
        nodes=ids,
        zone=group.native_area or None,
        status=group.status,
        status_message=group.problem,
    )


@router.get("/node-groups", response=Listing[NodeGroupOut])
def list_node_groups(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    groups = NodeGroup.objects.select_related("node_template", "source").prefetch_related("members")
    return window.of(groups, _group_out)


@router.post("/node-groups", response={201: NodeGroupOut})
def add_node_group(request: UserRequest, body: NodeGroupIn) -> Status[NodeGroupOut]:
    """`size` makes nodes: simulated ones, or a cloud's, which needs `accept_billing`. `nodes` adopts existing ones."""
    require_admin(request.user)
    return Status(201, _group_out(node_groups.add_group(**body.model_dump())))


@router.get("/node-groups/{name}", response=NodeGroupOut)
def read_node_group(request: UserRequest, name: str) -> NodeGroupOut:
    return _group_out(node_groups.group_named(name))


@router.put("/node-groups/{name}", response={200: NodeGroupOut, 201: NodeGroupOut})
def put_node_group(request: UserRequest, name: str, body: WholeNodeGroup) -> Status[NodeGroupOut]:
    """Creates it, or gives it this size or these nodes. The rest of a group cannot change."""
    require_admin(request.user)
    if NodeGroup.objects.filter(name=_checked_name(name, body.name)).exists():
        return Status(200, change_node_group(request, name, body))
    return Status(201, _group_out(node_groups.add_group(name, **body.model_dump(exclude={"name"}))))


@router.patch("/node-groups/{name}", response=NodeGroupOut)
def change_node_group(request: UserRequest, name: str, body: NodeGroupChange) -> NodeGroupOut:
    require_admin(request.user)
    present = _group_out(node_groups.group_named(name))
    for field in ("name", "node_template", "source", "zone"):
        if getattr(body, field) not in (None, getattr(present, field)):
            raise Invalid(f"A node group's {field} cannot change. Make a new group instead.", fields=[field])
    return _group_out(
        node_groups.change_group(name, size=body.size, nodes=body.nodes, accept_billing=body.accept_billing)
    )


@router.delete("/node-groups/{name}", response={204: None})
def delete_node_group(request: UserRequest, name: str) -> Status[None]:
    """A cloud's group reads as DELETING until the cloud confirms."""
    require_admin(request.user)
    node_groups.delete_group(name)
    return Status(204, None)
