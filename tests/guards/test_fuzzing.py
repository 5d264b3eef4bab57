"""Schemathesis makes requests from our OpenAPI description, and none may end in a fault.

They go through Django's test client, to stubs in place of providers. FUZZ_EXAMPLES and FUZZ_SEED make a longer run.
"""

import json
import os
from collections import Counter
from urllib.parse import quote

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.core import NotSet

from dashboard.accounts.rate_limits import limiter
from dashboard.api import api
from scheduler_core.providers.registry import KINDS
from tests.guards.world import undone
from tests.rounds import rounds

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", rounds(6)))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


def description():
    """Launches and templates hold a request, which their own schemas leave open."""
    document = json.loads(json.dumps(api.get_openapi_schema()))
    schemas = document["components"]["schemas"]
    request = document["paths"]["/api/v1/schedule"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    schemas["LaunchIn"]["properties"] |= request["properties"]
    schemas["LaunchIn"]["additionalProperties"] = False
    for name in ("NewTemplate", "TemplateChange"):
        schemas[name]["properties"]["request"] = request
    # With many fields at once, one of them is nearly always refused, and placement is never reached.
    for name in ("Resources", "Filters", "Hints", "Scheduling", "MachineOptions"):
        schemas[name]["maxProperties"] = 2
    return document


def real_objects(world):
    """By the first part of a path. A made-up id never gets past 404."""
    ids = world.ids
    return {
        "me": {"id": ids["key"]},
        "notifications": {"id": ids["notification"]},
        "nodes": {"id": ids["simulated_node"]},
        "machines": {"id": ids["machine"]},
        "server-groups": {"id": ids["group"]},
        "sources": {"name": "real", "id": "secret-orphan"},
        "templates": {"name": "big"},
        "node-templates": {"name": "tenant"},
        "node-groups": {"name": "group"},
        "projects": {"name": "vision"},
        "users": {"name": "other"},
    }


def makes_a_real_source(case):
    return isinstance(case.body, dict) and str(case.body.get("kind")) in KINDS.keys() - {"file", "stub"}


def fuzz(operation, world, client, statuses):
    real = real_objects(world).get(operation.path.split("/")[3], {})
    cases = strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES, phases=[hypothesis.Phase.generate], suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(cases.filter(lambda case: not makes_a_real_source(case)), strategies.integers(0, 3))
    def try_one(case, draw):
        made_up = {name: quote(str(value), safe="%") for name, value in (case.path_parameters or {}).items()}
        path = operation.path.format_map(real | made_up if draw == 3 else made_up | real)
        query = {name: str(value) for name, value in (case.query or {}).items()}
        body = case.body if isinstance(case.body, bytes) else json.dumps(case.body, default=str)
        limiter.cache_clear()
        with undone():
            sent = "" if isinstance(case.body, NotSet) else body
            reply = client.generic(operation.method.upper(), path, sent, "application/json", query_params=query)
        statuses[reply.status_code] += 1
        if reply.status_code >= 500:
            statuses[f"{operation.label} {path} {query} {body[:500]}: {reply.exc_info[1]!r}"] += 1

    try_one()


def test_no_generated_request_ends_in_a_fault(world):
    client, statuses = world.browser("admin", raise_request_exception=False), Counter()
    for found in schemathesis.openapi.from_dict(description()).get_all_operations():
        fuzz(found.ok(), world, client, statuses)
    print(statuses)
    assert statuses.keys() <= {200, 201, 202, 204, 403, 404, 405, 409, 413, 422}
    assert statuses.keys() >= {200, 202, 422}
