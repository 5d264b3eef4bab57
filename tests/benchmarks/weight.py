"""What Nodeyard costs to open, to restart and to leave running: python -m tests.benchmarks.weight

Runs `nodeyard serve --demo` on a throwaway data folder, and opens its pages in Chromium with an empty cache.
"""

import statistics
import tempfile
import time

import httpx
import psutil
from playwright.sync_api import sync_playwright

from tests.rigs.chromium import launch_options
from tests.rigs.installation import Installation
from tests.rigs.page_weight import MAIN_PAGES, weigh
from tests.rigs.ports import free_port

RESTARTS, IDLE_SECONDS = 5, 30


def start(nodeyard, client, port, *options):
    """The server, and the seconds until it had sent the whole home page, or the sign-in page to a stranger."""
    began, server = time.perf_counter(), nodeyard.spawn("serve", "--port", str(port), *options)
    while server.poll() is None:
        try:
            client.get(f"http://127.0.0.1:{port}/").raise_for_status()
            return server, time.perf_counter() - began
        except httpx.TransportError:
            time.sleep(0.02)
    raise SystemExit(nodeyard.log.read_text())


def idle(server):
    """Resident MiB, and percent of a core."""
    process = psutil.Process(server.pid)
    percent = process.cpu_percent(interval=IDLE_SECONDS)
    return sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]) / 2**20, percent


def print_pages(site, cookies):
    with sync_playwright() as playwright, playwright.chromium.launch(**launch_options()) as chromium:
        for path in MAIN_PAGES:
            with chromium.new_context(base_url=site, viewport={"width": 1440, "height": 900}) as context:
                context.add_cookies([{"name": name, "value": value, "url": site} for name, value in cookies.items()])
                weight = weigh(context.new_page(), path)
            print(
                f"{path:18} own {weight.own_bytes / 1000:4.0f} kB   Plotly {weight.plotly_bytes / 1000:5.0f} kB   "
                f"requests to others {len(weight.to_others)}"
            )


def main():
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as nodeyard:
        port, restart_seconds = free_port(), []
        client = httpx.Client(follow_redirects=True, timeout=60, trust_env=False)
        server, seconds = start(nodeyard, client, port, "--demo")
        print(f"First start, with the demo: {seconds:.1f} s")
        client.get(nodeyard.run("login", "admin").stdout.strip())
        print("Idle after it: {:.0f} MiB, {:.1f}% of a core".format(*idle(server)))
        for _ in range(RESTARTS):
            server.terminate()
            server.wait()
            server, seconds = start(nodeyard, client, port)
            restart_seconds.append(seconds)
        print(f"Restart to the home page: {statistics.median(restart_seconds):.1f} s, worst {max(restart_seconds):.1f}")
        print_pages(f"http://127.0.0.1:{port}", client.cookies)
        print("Idle after those pages: {:.0f} MiB, {:.1f}% of a core".format(*idle(server)))


if __name__ == "__main__":
    main()
