"""From what nvidia-smi prints on this computer to the API, the pages and the metrics."""

import os
from datetime import timedelta
from functools import partial

import pytest

from dashboard.inventory.models import Node, Reading, Source
from dashboard.inventory.sources import add_source, request_sync
from dashboard.inventory.sync import sync_source
from dashboard.samples.subjects import ACTIVITY, node_subject
from tests.dashboard.samples.pages import drawn, words
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing, process


@pytest.fixture
def read(tmp_path, monkeypatch, clock):
    """`read(98, 0)` reads a computer whose cards are held, with that utilisation. One more card is free."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    source = add_source("local", "local", {})

    def held(index, percent):
        more = f"<utilization><gpu_util>{percent} %</gpu_util></utilization>"
        more += "<temperature><gpu_temp>70 C</gpu_temp></temperature>"
        work = process(os.getpid(), name="train", memory="20480 MiB")
        return card(f"GPU-{index}", work, bus=index, used="20480 MiB", more=more)

    def read(*percents):
        cards = [*map(held, range(len(percents)), percents), card("GPU-free", bus=9)]
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{printing(nvidia_report(*cards))}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        request_sync(source)
        sync_source(source.pk)
        assert Source.objects.get().error == ""
        return Node.objects.get().pk

    return read


def test_busy_idle_and_unknown_cards_are_told_apart_everywhere(read, api_as, client_as, member, exported):
    node_id, api, pages = read(98, 0, "N/A"), api_as(member), client_as(member)
    for node in api.get("/nodes").json()["items"][0], api.get(f"/nodes/{node_id}").json():
        figures = [(it["utilization_percent"], it["memory_used_gib"], it["temperature_c"]) for it in node["gpus"]]
        assert figures == [(98, 20, 70), (0, 20, 70), (None, 20, 70), (None, None, None)]
    assert api.post("/schedule", json={}).json()["nodes"][0]["gpus"][0]["utilization_percent"] == 98
    assert 'aria-label="GPUs: 1 free, 1 busy, 1 held but idle, 1 held"' in pages.get("/nodes/").text
    assert "Held GPUs busy 1 of 3 1 held but idle, 1 unknown" in words(pages.get("/"))
    text = words(pages.get(f"/nodes/{node_id}/"))
    for state in "Busy · 98% used", "Held but idle · 0% used", "Held":
        assert f"{state} 20 / 24 GiB · 70 °C train" in text
    assert text.count("1 process, 20 GiB") == 3
    assert exported("gpu_utilization", "card", "simulated") == {"0 false": 98, "1 false": 0}
    assert exported("gpu_memory_used_bytes", "card")["2"] == 20 * 2**30
    assert exported("gpu_held", "card") == {"0": 1, "1": 1, "2": 1, "3": 0}
    assert exported("gpu_power_watts") == {}


def test_use_is_unknown_once_its_reading_is_stale_and_its_chart_has_a_gap(
    read, clock, api_as, client_as, member, exported
):
    node_id = read(90)
    clock.shift(timedelta(minutes=2))
    assert api_as(member).get(f"/nodes/{node_id}").json()["gpus"][0]["utilization_percent"] is None
    assert exported("gpu_utilization") == {}
    read(30)
    panels = drawn(client_as(member).get(f"/nodes/{node_id}/?period=nonsense"))
    assert [unit for unit, _ in panels] == ["%", "GiB", "°C"]
    assert panels[0][1] == {"GPU 0": [None] * 58 + [90, None, 30], "GPU 1": [None] * 61}


def test_a_change_of_use_stores_no_reading_and_wakes_lists_only_when_a_card_falls_idle(read, published):
    subject, reading = node_subject(read(90)), Reading.objects.get()
    heard = [published(partial(read, percent)) & {subject, ACTIVITY} for percent in (60, 2)]
    assert heard == [{subject}, {subject, ACTIVITY}]
    assert Reading.objects.get() == reading
