"""Retakes the pictures of the manual and the README: python -m tests.pictures [NAME ...]

Runs `nodeyard serve --demo` on a throwaway data folder, gives it a small team's week, and photographs it in Chromium.
Needs pngquant, which makes each picture small.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from playwright.sync_api import Page, expect, sync_playwright

from tests.programs import need
from tests.rigs.chromium import launch_options
from tests.rigs.installation import ROOT, Installation, api_client
from tests.rigs.ports import free_port
from tests.rigs.waiting import until

FOLDER = ROOT / "docs/pictures"
WIDTH, HEIGHT, SHORT_HEIGHT = 1440, 900, 680
PATIENCE_MS = 90_000
# The demo's other people's work never ends, so the timeline is shown on two nodes that have none.
LAB = "name,cpus,memory_gib,gpus,gpu_model\ngpu-1,64,512,8,H100\ngpu-2,32,256,4,A100\n"
TEMPLATE = {
    "name": "pytorch",
    "description": "One GPU for a working day.",
    "request": {
        "resources": {"gpus": 1},
        "scheduling": {"max_run_duration": "8h"},
        "machine": {"image": "pytorch/pytorch"},
    },
    "locked": ["resources.gpus", "scheduling.max_run_duration"],
}


def morning(days_ahead: int) -> datetime:
    return (datetime.now(UTC) + timedelta(days=days_ahead)).replace(hour=9, minute=0, second=0, microsecond=0)


def post(api: httpx.Client, path: str, **fields: Any) -> Any:
    reply = api.post(path, json=fields)
    assert reply.is_success, reply.text
    return reply.json()


def launch(api: httpx.Client, name: str, until_state: str = "running", **fields: Any) -> str:
    """The address of its page."""
    [machine] = post(api, "/machines", **fields | {"machine": {"name": name} | fields.get("machine", {})})["items"]
    until(lambda: api.get(f"/machines/{machine['id']}").json()["state"] == until_state, f"{name} is {until_state}")
    return f"/machines/{machine['id']}/"


def on_lab(gpus: int, model: str, limit: str) -> dict[str, Any]:
    return {
        "resources": {"gpus": gpus, "gpu_models": [model]},
        "filters": {"sources": ["lab"]},
        "scheduling": {"max_run_duration": limit},
    }


def stage_a_week(nodeyard: Installation, port: int, admin: httpx.Client) -> None:
    (nodeyard.folder / "lab.csv").write_text(LAB)
    nodeyard.run("import", str(nodeyard.folder / "lab.csv"), "--source", "lab", "--simulate")
    ada, grace = (api_client(port, nodeyard.run("token", name).stdout.strip()) for name in ("ada", "grace"))
    post(admin, "/users", username="linus", role="viewer")
    launch(ada, "pretrain", **on_lab(4, "H100", "30h"))
    launch(grace, "ablation", **on_lab(2, "H100", "20h"))
    launch(admin, "finetune", **on_lab(1, "A100", "24h"))
    launch(grace, "full-run", "waiting", wait=True, **on_lab(8, "H100", "2d"))
    launch(ada, "paper", "waiting", starts_at=morning(2).isoformat(), **on_lab(4, "A100", "2d"))
    [node] = admin.get("/nodes", params={"source": "lab", "q": "H100"}).json()["items"]
    window = {"starts_at": morning(5).isoformat(), "ends_at": morning(6).isoformat(), "note": "New fans"}
    post(admin, f"/nodes/{node['id']}/drain", **window)
    until(lambda: admin.get("/nodes", params={"source": "local"}).json()["count"], "this computer has been read")


def delete_real_machines(api: httpx.Client) -> None:
    def real() -> list[str]:
        return [it["id"] for it in api.get("/machines", params={"alive": True}).json()["items"] if not it["simulated"]]

    for machine_id in real():
        api.delete(f"/machines/{machine_id}")
    until(lambda: not real(), "the real machines are gone")


def launch_here(api: httpx.Client, name: str, until_state: str = "running", **fields: Any) -> str:
    """A real machine, in place of the last one, since this computer may have no capacity for both."""
    delete_real_machines(api)
    return launch(api, name, until_state, template="small", filters={"sources": ["local"]}, **fields)


def machine(page: Page, api: httpx.Client) -> None:
    page.goto(launch_here(api, "small-54aa"))


def terminal(page: Page, api: httpx.Client) -> None:
    page.goto(launch_here(api, "small-54aa") + "terminal/")
    screen = page.locator(".xterm-rows")
    expect(screen).to_contain_text(re.compile("[#$]"))
    screen.click(force=True)
    for line in ("PS1='$ '; clear", "echo 'print(6 * 7)' > answer.py", "python3 answer.py"):
        page.keyboard.type(f"{line}\n")
        page.wait_for_timeout(1000)
    expect(screen).to_contain_text("42")


def job(page: Page, api: httpx.Client) -> None:
    page.goto(launch_here(api, "answer", "stopped", machine={"command": "python3 -c 'print(6 * 7)'"}))
    expect(page.locator("#log .xterm-rows")).to_contain_text("42")


def add_source(page: Page, api: httpx.Client) -> None:
    """The form is never sent, so no host is called."""
    page.goto("/sources/add/ssh/")
    for name, value in {"name": "servers", "hosts": "gpu-1\ngpu-2", "login": "nodeyard"}.items():
        page.locator(f"main [name$={name}]").first.fill(value)


def template(page: Page, api: httpx.Client) -> None:
    post(api, "/templates", **TEMPLATE)
    page.goto("/admin/catalog/machinetemplate/")
    page.get_by_role("link", name="pytorch").first.click()


def limits(page: Page, api: httpx.Client) -> None:
    page.goto("/projects/default/settings/")
    page.get_by_label("GPUs for each member").fill("2")
    page.get_by_label("Longest idle time").fill("4h")


def page_at(address: str) -> Callable[[Page, httpx.Client], object]:
    return lambda page, api: page.goto(address)


def ranking(page: Page, api: httpx.Client) -> None:
    page.goto("/compose/?gpus=2&gpu_models=A100")
    page.get_by_text("Compare with the others that fit").click()


NEXT_TUESDAY = morning(7 - (datetime.now(UTC).weekday() - 1) % 7)
# By name, what leads to each picture, and its height.
PICTURES = {
    "overview": (page_at("/"), HEIGHT),
    "nodes": (page_at("/nodes/?source=demo&min_free_gpus=1"), HEIGHT),
    "composer": (page_at("/compose/?gpus=8&gpu_models=MI300X"), HEIGHT),
    "ranking": (ranking, HEIGHT),
    "booking": (
        page_at(f"/compose/?gpus=2&max_run_duration=2d&starts_at={NEXT_TUESDAY:%Y-%m-%dT%H:%MZ}"),
        SHORT_HEIGHT,
    ),
    "timeline": (page_at("/plan/?source=lab"), HEIGHT),
    "people": (page_at("/people/"), SHORT_HEIGHT),
    "machine": (machine, HEIGHT),
    "terminal": (terminal, SHORT_HEIGHT),
    "add-source": (add_source, HEIGHT),
    "template": (template, HEIGHT),
    "limits": (limits, HEIGHT),
    "job": (job, HEIGHT),  # last, since its notification stays on every page
}


def take(name: str, page: Page, api: httpx.Client) -> None:
    lead_there, height = PICTURES[name]
    page.set_viewport_size({"width": WIDTH, "height": height})
    lead_there(page, api)
    expect(page.locator(".plot:visible:not(.js-plotly-plot)")).to_have_count(0)
    page.wait_for_timeout(1000)  # for the socket to say "Live", and for a chart's last frame
    path = FOLDER / f"{name}.png"
    command = [need("pngquant"), "--nofs", "--speed", "1", "--strip", "128", "-"]
    path.write_bytes(subprocess.run(command, input=page.screenshot(), capture_output=True, check=True).stdout)
    print(f"{path.relative_to(ROOT)}: {path.stat().st_size / 1000:.0f} kB")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(PICTURES):
        raise SystemExit(f"No picture is named {', '.join(sorted(unknown))}. There are {', '.join(PICTURES)}.")
    expect.set_options(timeout=PATIENCE_MS)
    with ExitStack() as stack:
        nodeyard = stack.enter_context(Installation(stack.enter_context(tempfile.TemporaryDirectory())))
        nodeyard.spawn("serve", "--demo", "--port", str(port := free_port()))
        nodeyard.await_health(port)
        api = api_client(port, nodeyard.token())
        stack.callback(delete_real_machines, api)  # a plain process would outlive the server
        stage_a_week(nodeyard, port, api)
        browser = stack.enter_context(stack.enter_context(sync_playwright()).chromium.launch(**launch_options()))
        page = browser.new_page(base_url=f"http://127.0.0.1:{port}", timezone_id="UTC")
        page.set_default_timeout(PATIENCE_MS)
        page.goto(nodeyard.run("login", "admin").stdout.strip())
        for name in names or PICTURES:
            take(name, page, api)


if __name__ == "__main__":
    main(sys.argv[1:])
