"""Input past a stated limit, and text that cannot be stored, are refused with their cause, and change nothing."""

import gzip
import io
import json
import zipfile
from contextlib import suppress

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from dashboard.base.refusals import Refusal
from dashboard.live import registry
from scheduler_core.formats.tabular.raw_files import MAX_FILE_BYTES
from scheduler_core.model.errors import InvalidInput
from tests.guards.walking import send
from tests.guards.who_may import FRAGMENTS, ROUTES
from tests.guards.world import NODE_TEMPLATE

UNSTORABLE = ["a\0b", "a\ud800b"]
WITH_BODIES = [
    (method, route)
    for route, rules in ROUTES.items()
    for method in ("POST", "PUT", "PATCH")
    if route.startswith("/api/") and method in rules
]


def nested(depth, wrap, inner):
    return wrap(nested(depth - 1, wrap, inner)) if depth else inner


def test_nul_in_any_string_of_any_api_body_is_refused_by_field(world):
    client = world.browser("admin")
    for method, route in WITH_BODIES:
        for body, field in [({"a": {"b": ["x", "\0"]}}, "a.b"), ({"a": {"k\0": 1}}, "a.k?")]:
            reply, writes = send(world, client, method, route, body)
            assert (reply.status_code, reply.json()["fields"], writes) == (422, [field], []), route


@pytest.mark.parametrize("text", UNSTORABLE, ids=ascii)
def test_text_that_cannot_be_stored_is_refused_where_any_other_text_is_taken(world, text):
    client = world.browser("admin")
    for method, route, body in [
        ("POST", "/api/v1/machines", {"machine": {"startup_script": text}}),
        ("POST", "/api/v1/node-templates", NODE_TEMPLATE | {"description": text}),
        ("PATCH", "/api/v1/sources/real", {"config": {"note": text}}),
        ("PATCH", "/api/v1/sources/real", {"config": {"password": text}}),
        ("POST", "/api/v1/pulumi/import", {"text": json.dumps({"machine": {"startup_script": text}})}),
        ("POST", "/api/v1/pulumi/import", {"text": f"startupScript: {json.dumps(text)}"}),
    ]:
        reply, writes = send(world, client, method, route, body)
        assert (reply.status_code, writes) == (422, []), body


def test_the_six_characters_that_spell_a_nul_are_ordinary_text(world):
    reply, _ = send(world, world.browser("admin"), "PATCH", "/api/v1/templates/big", {"description": r"\u0000"})
    assert reply.json()["description"] == r"\u0000"


def test_nul_in_an_address_or_a_form_is_refused(world):
    client = world.browser("admin")
    for method, route, body in [
        ("GET", "/api/v1/machines?machine_id=a%00", None),
        ("GET", "/api/v1/sources/a%00", None),
        ("GET", "/admin/accounts/user/?q=a%00", None),
        ("GET", "/templates/a%00/fit/", None),
        ("POST", "/sources/real/settings/", {"password": "a\0"}),
    ]:
        reply, writes = send(world, client, method, route, body)
        assert (reply.status_code, "without NUL characters" in reply.words, writes) == (422, True, []), route


def test_half_a_surrogate_pair_is_refused_in_whatever_encoding_it_came(world):
    reply = world.browser("admin").generic("GET", "/people/?q=%2B2AA-", " ", "text/plain; charset=utf-7")
    assert reply.status_code == 422


def test_no_page_or_fragment_faults_on_odd_values(world):
    client, names = world.browser("admin"), "q page id user since first last by gpus node why template source p o"
    for value in ("9" * 30, "²", "-1", "nan", "x" * 3000):
        query = "&".join(f"{name}={value}" for name in names.split())
        for route in ("/nodes/", "/machines/", "/compose/", "/usage/", "/people/", "/audit/", "/notifications/"):
            assert send(world, client, "GET", f"{route}?{query}")[0].status_code in (200, 422), route
        for name in FRAGMENTS:
            with suppress(Refusal, InvalidInput):
                registry.FRAGMENTS[name].render(world.owner, f"{query}&name=%00", "token")
    for route in (route for route in ROUTES if "{" in route and "GET" in ROUTES[route]):
        assert client.get(route.format_map(dict.fromkeys(world.ids, "9" * 30))).status_code in (302, 404, 422), route


@pytest.mark.parametrize(
    ("route", "body", "limit"),
    [
        ("schedule", nested(201, lambda it: {"a": it}, 1), "200 levels"),
        ("schedule", {"hints": {"queries": nested(17, lambda it: ["not", it], ["=", "$vcpus", 1])}}, "16"),
        ("schedule", {"hints": {"queries": ["or", *[["=", "$vcpus", 1]] * 200]}}, "500"),
        ("schedule", {"resources": {"gpu_models": ["A100"] * 101}}, "100"),
        ("schedule", {"machine": {"metadata": {f"k{number}": "v" for number in range(51)}}}, "50"),
        ("schedule", {"machine": {"startup_script": "x" * 65_537}}, "65,536"),
        ("schedule?limit=1001", {}, "1000"),
        ("machines", {"count": 1001}, "1000"),
        ("projects", {"name": "new", "members": ["admin"] * 10_001}, "10000"),
        ("pulumi/import", {"text": "a: " + "[" * 33 + "]" * 33}, "32"),
        ("pulumi/import", {"text": "[" * 5000 + "]" * 5000}, "32"),
        ("pulumi/import", {"text": "#" * (2**20 + 1)}, "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_api_names_the_limit_that_a_body_is_past(world, api_as, route, body, limit):
    path, _, query = route.partition("?limit=")
    reply = api_as(world.users["admin"]).post(f"/{path}", json=body, params={"limit": query} if query else None)
    assert reply.status_code == 422
    assert limit in reply.json()["detail"]


def test_too_many_fields_are_refused_with_the_limit(world):
    many = {f"f{number}": "" for number in range(1001)}
    client = world.browser("admin")
    for reply in (client.post("/compose/", many), client.get("/nodes/", many), client.get("/api/v1/nodes", many)):
        assert (reply.status_code, "at most 1,000 fields" in reply.text) == (413, True)


def packed(kind):
    """A small file that unpacks to more than the limit."""
    mib = b"a,1\n" * 2**18
    count = MAX_FILE_BYTES // len(mib) + 1
    if kind == "csv.gz":
        return gzip.compress(b"name,cpus\n") + gzip.compress(mib) * count
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", mib * count)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["csv.gz", "xlsx"])
def test_an_upload_that_unpacks_past_the_limit_is_refused(world, kind):
    form = {"source": "lab", "file": SimpleUploadedFile(f"nodes.{kind}", packed(kind))}
    reply = world.browser("admin").post("/sources/import/", form)
    assert "256 MiB" in reply.text


@pytest.mark.parametrize("text", UNSTORABLE, ids=ascii)
@pytest.mark.parametrize("place", ["name", "label", "owner"])
def test_an_upload_with_text_that_cannot_be_stored_is_refused(world, text, place):
    node = {"name": "a", "cpus": 2} | {
        "name": {"name": text},
        "label": {"labels": {"team": text}},
        "owner": {"workloads": [{"owner": text, "cpus": 1}]},
    }[place]
    form = {"source": "lab", "file": SimpleUploadedFile("nodes.json", json.dumps({"nodes": [node]}).encode())}
    assert "control character" in world.browser("admin").post("/sources/import/", form).text
