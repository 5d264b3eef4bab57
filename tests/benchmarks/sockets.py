"""How soon 500 open pages show a change: python -m tests.benchmarks.sockets [--users 500] [--cluster]

Each socket subscribes to all that a real page does. The time runs from sending a launch until the last socket has it.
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

import httpx
from websockets.asyncio.client import connect

from tests.rigs.installation import Installation, api_client
from tests.rigs.postgres import Postgres
from tests.rigs.redis_server import Redis

SOCKETS, CHANGES, NODES = 500, 7, 1000
QUIET_SECONDS = 1.5
# Each page, and the fragment in which a launch shows.
PAGES = {"/": "figures", "/nodes/": "node-table", "/machines/": "machine-table"}
PART = re.compile(r'data-live="([^"]*)" data-query="([^"]*)" data-token="([^"]*)"')
SIGN_IN = """
from django.test import Client
from dashboard.accounts.first_users import ensure_user
for number in range({users}):
    client, user = Client(), ensure_user(f"member-{{number}}", "member")
    client.force_login(user)
    print(user.pk, client.session.session_key)
"""


class Page:
    def __init__(self, socket):
        self.socket, self.received_at = socket, {}

    async def read(self):
        async for message in self.socket:
            self.received_at.setdefault(json.loads(message)["name"], time.perf_counter())


async def quiet(pages):
    while True:
        for page in pages:
            page.received_at.clear()
        await asyncio.sleep(QUIET_SECONDS)
        if not any(page.received_at for page in pages):
            return


async def shown(pages, fragment):
    while not all(fragment in page.received_at for page in pages):
        await asyncio.sleep(0.02)
    return max(page.received_at[fragment] for page in pages)


async def measure(port, sessions, path, launch):
    """Seconds until the last socket shows it, for each change."""
    site = f"http://127.0.0.1:{port}"
    text = httpx.get(site + path, cookies={"nodeyard_session": sessions[0][1]}, trust_env=False, timeout=60).text
    async with AsyncExitStack() as stack:
        pages, readers, seconds = [], [], []
        for number in range(SOCKETS):
            key = sessions[number % len(sessions)][1]
            options = {"origin": site, "additional_headers": {"Cookie": f"nodeyard_session={key}"}, "proxy": None}
            socket = await stack.enter_async_context(
                connect(f"ws://127.0.0.1:{port}/live", open_timeout=120, **options)
            )
            pages.append(Page(socket))
            readers.append(asyncio.create_task(pages[-1].read()))
        # Only now, or each connect would wait behind the snapshots of those before it.
        for number, page in enumerate(pages):
            user_id = sessions[number % len(sessions)][0]
            await page.socket.send(json.dumps(subscriptions(text, user_id, f"{number:064}")))
        await shown(pages, PAGES[path])
        for _ in range(CHANGES):
            await quiet(pages)
            began = time.perf_counter()
            await asyncio.to_thread(launch)
            seconds.append(await asyncio.wait_for(shown(pages, PAGES[path]), 120) - began)
    return seconds


def subscriptions(page_text, user_id, token):
    return [
        {
            "name": name,
            "query": re.sub(r"user=\d+", f"user={user_id}", html.unescape(query)),
            "token": token,
            "digest": "",
        }
        for name, query, _ in PART.findall(page_text)
    ]


def start(stack, is_cluster):
    """The installation, the port that sockets open, and the port that launches go to."""
    settings = {}
    if is_cluster:
        settings = {
            "DATABASE_URL": stack.enter_context(Postgres()).url(),
            "REDIS_URL": stack.enter_context(Redis()).url,
        }
    nodeyard = stack.enter_context(Installation(stack.enter_context(tempfile.TemporaryDirectory()), **settings))
    ports = [nodeyard.serve()[0] for _ in range(1 + is_cluster)]
    if is_cluster:
        nodeyard.spawn("worker")
    for port in ports:
        nodeyard.await_health(port)
    file = nodeyard.folder / "fleet.csv"
    file.write_text("name,cpus,memory_gib,gpus,gpu_model\n" + "".join(f"n{n},64,512,8,H100\n" for n in range(NODES)))
    nodeyard.run("import", file, "--source", "fleet", "--simulate")
    return nodeyard, ports[0], ports[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=SOCKETS, help="how many different members the sockets belong to")
    parser.add_argument("--cluster", action="store_true", help="on PostgreSQL and Redis, launching on another server")
    options = parser.parse_args()
    with ExitStack() as stack:
        nodeyard, port, launch_port = start(stack, options.cluster)
        printed = nodeyard.run("shell", "--no-imports", "-c", SIGN_IN.format(users=options.users)).stdout
        sessions, api = [line.split() for line in printed.splitlines()], api_client(launch_port, nodeyard.token())

        def launch():
            request = {"filters": {"sources": ["fleet"]}, "resources": {"gpus": 1}, "policy": "first_fit"}
            api.post("/machines", json=request).raise_for_status()

        launch()  # a process's first launch also loads the fleet
        print(f"{SOCKETS} sockets of {options.users} members, {NODES:,} nodes. Milliseconds until the last has it:")
        for path in PAGES:
            seconds = asyncio.run(measure(port, sessions, path, launch))
            median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
            print(f"{path:12} median {median:6.0f}   worst {worst:6.0f}   load {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
