"""Tells apart what is for an app, for the gateway's sockets, and for the dashboard.

Apps and the terminal are imported on use, since asyncssh and the HTTP clients slow every start and take memory.
"""

import re
from typing import Any
from uuid import UUID

from dashboard.base.refusals import Forbidden
from dashboard.body_limit import Application, Receive, Send
from dashboard.gateway.app_proxy.origins import AppOrigin
from dashboard.gateway.connections import Connection, Socket
from dashboard.gateway.tunnel import tunnel

_ID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_TUNNEL, _TERMINAL = re.compile(f"/api/v1/machines/{_ID}/tunnel"), re.compile(f"/machines/{_ID}/terminal/")


def with_gateway(dashboard: Application) -> Application:
    async def route(connection: Connection) -> None:
        if origin := AppOrigin.of_host(connection.headers.get("host", "")):
            from dashboard.gateway.app_proxy.serving import serve_app

            return await serve_app(connection, origin)
        # An app on a sibling name is sent our cookie along with whatever its page asks of us.
        if connection.is_from_another_origin and not connection.is_navigation:
            return await connection.refuse(Forbidden("Another site's page may not call Nodeyard."))
        if isinstance(connection, Socket):
            if found := _TUNNEL.fullmatch(connection.scope["path"]):
                return await tunnel(connection, UUID(found[1]))
            if found := _TERMINAL.fullmatch(connection.scope["path"]):
                from dashboard.gateway.terminal.socket import terminal

                return await terminal(connection, UUID(found[1]))
        return await dashboard(connection.scope, connection.receive_event, connection.send_event)

    async def application(scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await dashboard(scope, receive, send)
        return await route((Socket if scope["type"] == "websocket" else Connection)(scope, receive, send))

    return application
