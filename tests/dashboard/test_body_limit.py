import socket
from urllib.parse import urlsplit

import httpx


def test_a_body_declared_too_large_is_refused_before_it_is_sent(site):
    with socket.create_connection(("127.0.0.1", urlsplit(site).port), timeout=30) as connection:
        connection.sendall(b"POST /sources/import/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_body_without_a_length_is_refused_at_the_limit(site):
    reply = httpx.post(f"{site}/api/v1/schedule", content=(b" " * 2**20 for _ in range(3)), trust_env=False)
    assert (reply.status_code, reply.json()["code"]) == (413, "too_large")
