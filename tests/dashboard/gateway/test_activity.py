"""An open tab is not work."""

import json

import pytest

from dashboard.gateway.activity import is_typing, is_working_message, is_working_request
from dashboard.gateway.connections import Connection

KERNEL, TERMINAL = "/api/kernels/1/channels", "/terminals/websocket/1"
EDITOR, EDITORS_HEADER = "/stable-1?reconnectionToken=1&reconnection=false", b"\x01" + bytes(12)


def to_kernel(kind):
    """As JupyterLab frames it: offsets, the channel's name, then the header."""
    return bytes(56) + b"shell" + json.dumps({"msg_id": "1", "msg_type": kind}, separators=",:").encode()


@pytest.mark.parametrize(
    ("method", "path", "mode", "is_work"),
    [
        ("GET", "/api/kernels", "cors", False),
        ("GET", "/api/contents/", "cors", False),
        ("PUT", "/lab/api/workspaces/default", "cors", False),
        ("POST", "/data/plugin/scalars/scalars_multirun", "cors", False),
        ("PUT", "/api/contents/a.ipynb", "cors", True),
        ("GET", "/lab", "navigate", True),
    ],
)
def test_a_request_is_work_if_it_opens_a_page_or_changes_something(method, path, mode, is_work):
    scope = {"type": "http", "method": method, "path": path, "headers": [(b"sec-fetch-mode", mode.encode())]}
    assert is_working_request(Connection(scope, None, None)) == is_work


@pytest.mark.parametrize(
    ("path", "message", "is_work"),
    [
        (KERNEL, to_kernel("kernel_info_request"), False),
        (KERNEL, to_kernel("execute_request"), True),
        (TERMINAL, '["set_size",24,80,600,800]', False),
        (TERMINAL, '["stdin","l"]', True),
        (EDITOR, EDITORS_HEADER + b'a\x0c$onFileEvent[{"created":[],"changed":[{"path":"/a.log"}]}]', False),
        (EDITOR, EDITORS_HEADER + b"\x01\x10remoteFilesystem\x01\twriteFile", False),
        (EDITOR, EDITORS_HEADER + b'b\x13$acceptModelChanged[{"path":"/a.py"}]', True),
        (EDITOR, EDITORS_HEADER + b"\x01\x0eremoteterminal\x01\x06$input\x04", True),
        ("/socket.io/", "3", False),
        ("/ws", '{"type": "ping", "at": 1700000000}', False),
        ("/ws", '{"type": "input", "value": "a cat"}', True),
    ],
)
def test_a_message_is_work_unless_it_keeps_a_connection_alive(path, message, is_work):
    path, _, query = path.partition("?")
    scope = {"type": "websocket", "path": path, "query_string": query.encode(), "headers": []}
    assert is_working_message(Connection(scope, None, None), message) == is_work


def test_a_terminals_own_answers_are_not_typing():
    keys = (b"\x1b[12;1R", b"\x1b[I\x1b[O", b"\x1b[?1;2c", b"a", b"\x1b[A", b"\x1b")
    assert list(map(is_typing, keys)) == [False] * 3 + [True] * 3
