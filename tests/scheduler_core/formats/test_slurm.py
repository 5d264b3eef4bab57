import json
import textwrap

import pytest

from scheduler_core.formats.node_files import read_node_file
from scheduler_core.model.gpu_names import gpu_label


def listing(name="g1", state="MIXED", gres="gpu:a100:4(S:0-1)", known=",gres/gpu=4", used=",gres/gpu=3", more=""):
    return f"""\
NodeName={name} Arch=x86_64 CoresPerSocket=16
   CPUAlloc=12 CPUEfctv=30 CPUTot=32 CPULoad=3.10
   ActiveFeatures=nvlink,l40s
   Gres={gres} {more}
   NodeAddr=192.0.2.7 NodeHostName={name}
   OS=Linux 6.8.0 #1 SMP
   RealMemory=262144 AllocMem=65536 FreeMem=100 MemSpecLimit=2048
   State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1
   Partitions=main,long
   CfgTRES=cpu=32,mem=256G,billing=32{known}
   AllocTRES=cpu=12,mem=64G{used}
   CurrentWatts=0 AveWatts=0
   Reason=fan noise, try GresUsed=gpu:0 NodeName=other [root@2026-01-01T00:00:00]

"""


def test_a_node_comes_with_what_its_jobs_hold(nodes_in):
    [node] = nodes_in(listing())
    assert (node.name, node.cpus, node.memory_gib, node.disk_gib, node.ip) == ("g1", 32, 256, None, "192.0.2.7")
    assert (node.reserved_cpus, node.reserved_memory_gib, node.labels["partition/long"]) == (2, 2, "true")
    assert [(gpu_label(card), card.condition) for card in node.gpus] == [("A100", "ok")] * 4
    assert [(work.cpus, work.memory_gib, work.gpus) for work in node.workloads] == [(12, 64, 3)]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n   ", " "),
        lambda text: f"$ scontrol show nodes\n{textwrap.indent(text, '  ')}$ ",
        lambda text: text.replace(" ", "\xa0").rstrip(),
        lambda text: text.replace("\n\n", "\n"),
    ],
)
def test_it_reads_the_same_however_it_was_saved(nodes_in, resave):
    text = listing() + listing("g2")
    assert nodes_in(resave(text)) == nodes_in(text)


@pytest.mark.parametrize(
    ("state", "status", "condition"),
    [
        ("ALLOCATED+COMPLETING", "up", "ok"),
        ("IDLE+CLOUD+POWERED_DOWN", "standby", "blocked"),
        ("MIXED+DRAIN", "draining", "blocked"),
        ("IDLE+MAINTENANCE+RESERVED", "draining", "blocked"),
        ("IDLE+RESERVED", "up", "blocked"),
        ("DOWN+DRAIN", "down", "blocked"),
        ("IDLE*", "down", "blocked"),
    ],
)
def test_a_state_in_which_slurm_starts_no_job_offers_no_card(nodes_in, state, status, condition):
    [node] = nodes_in(listing(state=state))
    assert (node.status, node.gpus[0].condition) == (status, condition)


@pytest.mark.parametrize(
    ("gres", "labels"),
    [
        ("gpu:2", ["L40S"] * 2),
        ("gpu", ["L40S"]),
        ("(null)", ["L40S"] * 4),
        ("gpu:v100:1(S:0,1),shard:8,gpu:rtx8000:no_consume:1", ["V100", "RTX 8000"]),
        ("gpu:a100_3g.20gb:1", ["A100 MIG 3g.20gb"]),
    ],
)
def test_cards_come_from_gres_or_else_from_what_slurm_tracks(nodes_in, gres, labels):
    assert list(map(gpu_label, nodes_in(listing(gres=gres))[0].gpus)) == labels


@pytest.mark.parametrize(
    "fields",
    [
        {"used": ",gres/gpu=1,gres/gpu:t4=1"},
        {"known": "", "used": "", "more": "GresUsed=gpu:a100:0(IDX:N/A),gpu:t4:1(IDX:2),shard:0"},
    ],
)
def test_of_two_kinds_of_card_jobs_hold_the_kind_that_slurm_names(nodes_in, fields):
    [node] = nodes_in(listing(gres="gpu:a100:2,gpu:t4:2", **fields))
    assert (node.workloads[0].cards, {card.condition for card in node.gpus}) == ((2,), {"ok"})


@pytest.mark.parametrize(
    "fields", [{"known": "", "used": ""}, {"gres": "gpu:a100:2,gpu:t4:2"}, {"used": ",gres/shard=10"}]
)
def test_cards_whose_use_the_file_does_not_tell_are_not_offered(saved, fields):
    inventory = read_node_file(saved(listing(**fields)))
    assert {card.condition for card in inventory.nodes[0].gpus} == {"blocked"}
    assert "does not say which GPUs are in use" in inventory.warnings[0]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (listing() * 2, 'Line 15 (node "g1"): an earlier node has the same name.'),
        (listing().replace("=32 ", "=many "), '"many" in CPUTot is not a whole number'),
        (listing(state="SLEEPY"), '"SLEEPY" is not a state'),
        (listing(gres="gpu:999999999"), "limit of 64 cards"),
        (listing().partition(",gres/gpu=3")[0], "cut short"),
        ("NodeName=g[1-4] CPUs=32\n", "CPUTot is missing. Save the whole output of scontrol show nodes."),
        (json.dumps({"nodes": [{"name": "g1", "cpus": 2, "real_memory": 1, "gres": "gpu:1"}]}), "Slurm's JSON"),
    ],
)
def test_a_fault_is_named_with_its_place(refusal, text, told):
    assert told in refusal(text)


def test_the_faults_of_all_nodes_are_listed_at_once(refusal):
    no_total = [listing(name).replace(" CPUTot=32", "") for name in ("g2", "g3")]
    assert refusal("".join([listing(), *no_total, listing("g4", state="ASLEEP"), listing()])).splitlines() == [
        'Line 15 (node "g2"): CPUTot is missing. Save the whole output of scontrol show nodes. Also in line 29.',
        'Line 43 (node "g4"): "ASLEEP" is not a state that Slurm gives a node.',
        'Line 57 (node "g1"): an earlier node has the same name.',
    ]
