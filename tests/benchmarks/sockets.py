"""How soon open pages show a change: python -m tests.benchmarks.sockets [--cluster]

First 500 members' sockets subscribe to all that a real page does. Then one member's page is timed alone, and beside a
viewer who holds every socket that they may. The time runs from sending a launch until the last socket has it.
"""

import argparse
import asyncio
import html
import json
import os
import re
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack
from functools import lru_cache
from itertools import count

import httpx
import psutil
from websockets.asyncio.client import connect

from tests.rigs.installation import Installation, api_client, update_in
from tests.rigs.postgres import Postgres
from tests.rigs.redis_server import Redis

SOCKETS, CHANGES, NODES = 500, 7, 1000
QUIET_SECONDS = 1.5
# Each page, and the fragment in which a launch shows.
PAGES = {"/": "figures", "/nodes/": "node-table", "/machines/": "machine-table"}
PART = re.compile(r'data-live="([^"]*)" data-query="([^"]*)" data-token="([^"]*)"')
SET_UP = """
import json
from django.test import Client
from dashboard.accounts.models import Project, User
from dashboard.live import consumer

def session(user):
    (client := Client()).force_login(user)
    return user.pk, client.session.session_key

users = [User(username=f"member-{{number}}") for number in range({members})] + [User(username="viewer", role="viewer")]
Project.default().members.add(*User.objects.bulk_create(users))
*members, viewer = map(session, users)
print(json.dumps([members, viewer, consumer.MAX_SOCKETS, consumer.MAX_FRAGMENTS]))
"""


@lru_cache(16)
def name_in(message):
    """Once for all who get the same, since 500 browsers would not unpack it one after another."""
    return update_in(message)["name"]


class Page:
    def __init__(self, socket):
        self.socket, self.received_at, self.messages = socket, {}, 0
        self.reader = asyncio.create_task(self._read())

    async def _read(self):
        async for message in self.socket:
            self.received_at.setdefault(name_in(message), time.perf_counter())
            self.messages += 1


class Site:
    """The server that pages are open on, and a way to change the fleet."""

    def __init__(self, port, pid, launch):
        self.port, self.process, self.launch = port, psutil.Process(pid), launch

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def text(self, path, session):
        url = f"http://127.0.0.1:{self.port}{path}"
        return httpx.get(url, cookies={"nodeyard_session": session[1]}, trust_env=False, timeout=60).text

    async def open(self, stack, session):
        headers, host = {"Cookie": f"nodeyard_session={session[1]}"}, f"127.0.0.1:{self.port}"
        options = {"origin": f"http://{host}", "additional_headers": headers, "proxy": None, "open_timeout": 120}
        return Page(await stack.enter_async_context(connect(f"ws://{host}/live", **options)))

    async def change(self, pages, fragment):
        """Seconds until the last of them shows a launch."""
        began = time.perf_counter()
        await asyncio.to_thread(self.launch)
        return await shown(pages, fragment) - began


async def quiet(pages):
    while True:
        for page in pages:
            page.received_at.clear()
        await asyncio.sleep(QUIET_SECONDS)
        if not any(page.received_at for page in pages):
            return


async def shown(pages, fragment):
    async with asyncio.timeout(120):
        while not all(fragment in page.received_at for page in pages):
            await asyncio.sleep(0.02)
    return max(page.received_at[fragment] for page in pages)


def subscription(name, query, token):
    return {"name": name, "query": query, "token": f"{token:064}", "digest": ""}


async def subscribe(page, page_text, session):
    parts = [(name, html.unescape(query)) for name, query, _ in PART.findall(page_text)]
    own = [subscription(name, re.sub(r"user=\d+", f"user={session[0]}", query), session[0]) for name, query in parts]
    await page.socket.send(json.dumps(own))


async def many_pages(site, sessions, path):
    """For each change, its seconds. Then the server's CPU seconds for one, until its machine runs and all is quiet."""
    text, seconds = site.text(path, sessions[0]), []
    async with AsyncExitStack() as stack:
        pages = [await site.open(stack, session) for session in sessions]
        # Only now, or each connect would wait behind the snapshots of those before it.
        for page, session in zip(pages, sessions, strict=True):
            await subscribe(page, text, session)
        await shown(pages, PAGES[path])
        await quiet(pages)
        before = site.cpu_seconds()
        for _ in range(CHANGES):
            seconds.append(await site.change(pages, PAGES[path]))
            await quiet(pages)
        return seconds, (site.cpu_seconds() - before) / CHANGES


async def one_page(site, session):
    """The seconds until a newly opened Nodes page has its table, and those until it shows a change."""
    text, firsts, changes = site.text("/nodes/", session), [], []
    for _ in range(CHANGES):
        async with AsyncExitStack() as stack:
            began = time.perf_counter()
            page = await site.open(stack, session)
            await subscribe(page, text, session)
            firsts.append(await shown([page], "node-table") - began)
            await quiet([page])
            changes.append(await site.change([page], "node-table"))
            await quiet([page])
    return firsts, changes


async def beside_a_viewer(site, session, viewer, sockets, fragments):
    """`one_page` alone and beside them, and how many tables a second they got. No two of theirs are the same."""
    alone, numbers = await one_page(site, session), count()
    async with AsyncExitStack() as stack:
        pages = [await site.open(stack, viewer) for _ in range(sockets)]
        for page in pages:
            tables = [subscription("node-table", f"sort=name&q=n&copy={next(numbers)}", 0) for _ in range(fragments)]
            await page.socket.send(json.dumps(tables))
        began = time.perf_counter()
        beside = await one_page(site, session)
        assert not any(page.reader.done() for page in pages), "one of the viewer's sockets was closed"
        return alone, beside, sum(page.messages for page in pages) / (time.perf_counter() - began)


def start(stack, is_cluster):
    """The installation, and the site. In a cluster, launches go to another server."""
    settings = {}
    if is_cluster:
        settings = {
            "DATABASE_URL": stack.enter_context(Postgres()).url(),
            "REDIS_URL": stack.enter_context(Redis()).url,
        }
    nodeyard = stack.enter_context(Installation(stack.enter_context(tempfile.TemporaryDirectory()), **settings))
    ports, servers = zip(*(nodeyard.serve() for _ in range(1 + is_cluster)), strict=True)
    if is_cluster:
        nodeyard.spawn("worker")
    for port in ports:
        nodeyard.await_health(port)
    file = nodeyard.folder / "fleet.csv"
    file.write_text("name,cpus,memory_gib,gpus,gpu_model\n" + "".join(f"n{n},64,512,8,H100\n" for n in range(NODES)))
    nodeyard.run("import", file, "--source", "fleet", "--simulate")
    return nodeyard, Site(ports[0], servers[0].pid, launcher(api_client(ports[-1], nodeyard.token())))


def launcher(api):
    request = {"filters": {"sources": ["fleet"]}, "resources": {"gpus": 1}, "policy": "first_fit"}
    return lambda: api.post("/machines", json=request).raise_for_status()


def ms(seconds):
    return f"median {1000 * statistics.median(seconds):5.0f}   worst {1000 * max(seconds):5.0f}"


def print_many_pages(site, members):
    print(f"{len(members)} members' sockets, {NODES:,} nodes. Milliseconds until the last has a change:")
    for path in PAGES:
        seconds, cpu_seconds = asyncio.run(many_pages(site, members, path))
        print(f"{path:12} {ms(seconds)}   server's CPU {1000 * cpu_seconds:5.0f}   load {os.getloadavg()[0]:.1f}")


def print_beside_a_viewer(site, member, viewer, sockets, fragments):
    alone, beside, rate = asyncio.run(beside_a_viewer(site, member, viewer, sockets, fragments))
    print(f"One member's Nodes page, alone and beside a viewer with {sockets} sockets of {fragments} node tables:")
    for name, own, shared in zip(("first update", "a change"), alone, beside, strict=True):
        ratio = statistics.median(shared) / statistics.median(own)
        print(f"{name:12} {ms(own)}   beside: {ms(shared)}   {ratio:.1f} times")
    print(f"The viewer got {rate:.1f} tables a second.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="on PostgreSQL and Redis, launching on another server")
    with ExitStack() as stack:
        nodeyard, site = start(stack, parser.parse_args().cluster)
        printed = nodeyard.run("shell", "--no-imports", "-c", SET_UP.format(members=SOCKETS)).stdout
        members, viewer, sockets, fragments = json.loads(printed)
        site.launch()  # a process's first launch also loads the fleet
        print_many_pages(site, members)
        print_beside_a_viewer(site, members[0], viewer, sockets, fragments)


if __name__ == "__main__":
    main()
