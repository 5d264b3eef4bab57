"""Everything that is asked of an app's origin."""

from urllib.parse import quote, urlencode

from django.conf import settings
from django.http import QueryDict
from django.template.loader import render_to_string
from django.urls import reverse

from dashboard.base.installation import site_url
from dashboard.base.refusals import Forbidden, Refusal
from dashboard.gateway.activity import is_working_request, saw_work
from dashboard.gateway.app_proxy import tickets
from dashboard.gateway.app_proxy.forwarding import Headers, forward_request, forward_socket
from dashboard.gateway.app_proxy.logins import channel_to
from dashboard.gateway.app_proxy.origins import AppOrigin
from dashboard.gateway.connections import Connection, Socket
from dashboard.gateway.passes import NoDatabase, Pass, SignedOut, admit, in_thread

_PAGE_HEADERS = [
    ("content-type", "text/html; charset=utf-8"),
    ("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"),
]


async def serve_app(client: Connection, origin: AppOrigin) -> None:
    try:
        _require_own_page(client, origin)
        if client.scope["path"] == tickets.ENTRANCE:
            return await _let_in(client, origin)
        if not (ticket := tickets.from_cookie(origin, client.cookie(tickets.cookie_name(origin)))):
            raise SignedOut("Open this app from its machine's page.")
        headers = _headers_for_app(client, origin, ticket.app_token)
        async with channel_to(Pass(origin.machine_id, ticket.session_key), ticket.port) as stream:
            if isinstance(client, Socket):
                return await forward_socket(client, headers, stream, origin.machine_id)
            if is_working_request(client):
                saw_work(origin.machine_id)
            return await forward_request(client, headers, stream)
    except Refusal as refusal:
        return await _turn_down(client, origin, refusal)


def _require_own_page(client: Connection, origin: AppOrigin) -> None:
    """A browser sends our cookie along when a sibling app's page asks. Only a link may lead here from elsewhere."""
    said = client.headers.get("origin", None if isinstance(client, Socket) else origin.url)
    is_link = client.is_navigation and client.scope.get("method") == "GET"
    # A page that sends no referrer names no origin in its own forms either.
    is_own = said == origin.url or (said == "null" and client.headers.get("sec-fetch-site") == "same-origin")
    if not is_own or (client.is_from_another_origin and not is_link):
        raise Forbidden("Another site's page may not call this app.")


async def _let_in(client: Connection, origin: AppOrigin) -> None:
    query = QueryDict(client.scope["query_string"])
    ticket = await in_thread(tickets.redeem, origin, query.get("ticket", ""))
    admission = await in_thread(admit, Pass(origin.machine_id, ticket.session_key))
    await client.record(
        admission, "opened an app in", f"Port {origin.label}" if origin.label.isdigit() else origin.label
    )
    place = f"{origin.url}/{quote(query.get('path', '').removeprefix('/'), safe='/?&=%:@!$*+,;()[]')}"
    await client.answer(302, [("location", place), ("set-cookie", tickets.cookie_header(origin, ticket))])


def _headers_for_app(client: Connection, origin: AppOrigin, app_token: str) -> Headers:
    ours = (tickets.cookie_name(origin), settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)
    cookies = (one.strip() for one in client.headers.get("cookie", "").split(";"))
    replaced = {
        "cookie": "; ".join(one for one in cookies if one and one.partition("=")[0] not in ours),
        "x-forwarded-proto": "https" if origin.is_secure else "http",
    }
    if app_token:
        replaced["authorization"] = f"token {app_token}"
    kept = [(name, value) for name, value in client.scope["headers"] if name.decode("latin-1") not in replaced]
    return kept + [(name.encode(), value.encode("latin-1")) for name, value in replaced.items() if value]


async def _turn_down(client: Connection, origin: AppOrigin, refusal: Refusal) -> None:
    if isinstance(refusal, NoDatabase) or "text/html" not in client.headers.get("accept", ""):
        return await client.refuse(refusal)
    view = "gateway:port" if origin.label.isdigit() else "gateway:app"
    way_in = await in_thread(site_url) + reverse(view, args=[origin.machine_id, origin.label])
    if client.scope["path"] != tickets.ENTRANCE:
        query = client.scope["query_string"].decode("latin-1")
        way_in += "?" + urlencode({"path": client.scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")})
    if isinstance(refusal, SignedOut) and client.scope.get("method") == "GET":
        return await client.answer(302, [("location", way_in)])
    page = render_to_string("gateway/app_refusal.html", {"refusal": refusal, "way_in": way_in})
    return await client.answer(refusal.status, _PAGE_HEADERS, page)
