from typing import Any

from ninja import Body, Field, Query, Router, Schema
from pydantic import SkipValidation

from dashboard.accounts.access import UserRequest
from dashboard.base.paging import Listing, Window
from dashboard.catalog.resolving import resolve_request
from dashboard.fleet.answers import answer, scope_for
from dashboard.fleet.cache import current_fleet, require_node
from dashboard.search.schemas import ExplanationOut, NodeOut, ResultOut, node_fields, nodes_fields, result_out
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.explain import reasons
from scheduler_core.reports.browse import matching_ids
from scheduler_core.reports.node_filter import NodeFilter
from scheduler_core.reports.search_words import MOST_LETTERS

router = Router(tags=["Nodes"])

# Described as a Request but handed over as it came: only resolving can tell a null from a field left out.
GivenRequest = SkipValidation[Request]


class NodeQuery(Window):
    source: str = ""
    q: str = Field("", max_length=MOST_LETTERS, description="As in the Nodes page's search, such as `2x a100 or h100`")
    with_unknown: bool = Field(False, description="A node passes for a figure that its source does not report")


class ResultSize(Schema):
    limit: int = Field(50, ge=0, le=1000)


@router.get("/nodes", response=Listing[NodeOut])
def list_nodes(request: UserRequest, query: Query[NodeQuery]) -> dict[str, Any]:
    wanted = NodeFilter(q=query.q, sources=(query.source,) if query.source else (), with_unknown=query.with_unknown)
    with current_fleet() as fleet:
        node_ids = matching_ids(fleet, wanted, "name")
        found = query.of(node_ids, lambda node_id: require_node(fleet, int(node_id)))
    return found | {"items": nodes_fields(found["items"])}


@router.get("/nodes/{int:id}", response=NodeOut)
def read_node(request: UserRequest, id: int) -> dict[str, Any]:
    with current_fleet() as fleet:
        view = require_node(fleet, id)
    return node_fields(view)


@router.post("/schedule", response=ResultOut)
def schedule(request: UserRequest, body: Body[GivenRequest], size: Query[ResultSize]) -> ResultOut:
    """Where a machine would fit, and why. Holds nothing."""
    given: Any = body
    return result_out(answer(resolve_request(given), scope_for(request.user), size.limit))


@router.post("/nodes/{int:id}/explain", response=ExplanationOut)
def explain_node(request: UserRequest, id: int, body: Body[GivenRequest]) -> dict[str, Any]:
    """Every reason that a request does not fit one node."""
    given: Any = body
    wanted, scope = resolve_request(given).request, scope_for(request.user)
    with current_fleet() as fleet:
        found = reasons(fleet, wanted, require_node(fleet, id).id, scope)
    return {"fits": not found, "reasons": found}
