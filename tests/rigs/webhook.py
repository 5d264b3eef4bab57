"""A web server on loopback that keeps what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "secret-address"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.received, self.meanwhile = 200, [], lambda: None

    def address(self, scheme="json"):
        return f"{scheme}://127.0.0.1:{self.server_port}/{TOKEN}"

    @property
    def titles(self):
        return [message["title"] for message in self.received]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.meanwhile()
        if self.server.status == 200:
            self.server.received.append(message)
        self.send_response(self.server.status)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path}).encode())

    def log_message(self, *line):
        pass


@pytest.fixture
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
