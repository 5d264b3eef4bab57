"""Tables that were written for people, not for Nodeyard: read rightly, or refused with the cause."""

import json
from collections import Counter

import pytest

from scheduler_core.formats.request_tables import read_request_table
from scheduler_core.model.node import Gpu, Node

SERVER = Node("a", 64, 512, gpus=(Gpu("H100"),) * 4)


@pytest.mark.parametrize(
    "table",
    [
        "gpu_model,gpu_capacity_num,cpu_num,node_name,mem_gb\nH100,4,64,a,512",
        "Server name,CPU,Cores,RAM in GB,GPU,GPU count\na,2x Xeon Gold 6338,64,512,H100,4",
        "Hostname,Model,Cores,RAM (GB),GPUs,GPU\na,Dell R760xa,64,512,4,H100",
        "Machine,CPU model,# of cores,Total memory,No. of GPUs,GPU\na,EPYC 7543,64,512,4,H100",
        "SN,Host,CPU,CPU cores,Memory size (MB),# GPU,GPU\nX1,a,2,64,524288,4,H100",
        "Device,Model,Threads,RAM,GPU\na,NVIDIA DGX-2,64,512 GB DDR4 ECC,4x H100",
        "name,cpus,memory,gpu_model\na,64,512,4x H100",
        "name,cpus,memory,gpus,gpu_model\na,64,512,4,4x H100",
        "name,cpus,memory,gpus,model\na,64,512,4 GPUs,H100",
        "name,cpus,memory,gpus,gpu_model\n,cores,(MB),#,\na,64,524288,4,H100",
        "name,cpu_cnt,memory (GB),GPU cards count,GPU product\n,,GB,,\na,64,512,4,H100",
        "name,cpus,memory,gpus,gpu_model\nUnit,cores,in MB,pcs,text\na,64,524288,4,H100",
        "name,cpus,memory,gpu\nRack A,,,\na,64,512,4x H100\nRoom 2 (basement)\nSpare:,,,",
        "name,Notes,cpus,memory,gpu\nRack A,by the door,,,\na,,64,512,4x H100",
        "Rack,name,cpus,memory,gpu\nRack A,,,,\n,a,64,512,4x H100",
        "Hypervisor Hostname,nproc,memory,gpu\na,2 x 32,16x 32GB,(4) H100",
        "```\n| name | cpus | memory | gpu |\n|:---|---:|---|---|\n| a | 64 | 512 | 4x H100 |\n```",
        json.dumps([{"hostname": "a", "cpu_cores": 64, "mem_gb": 512, "gpu": "H100", "gpu_count": 4}]),
    ],
)
def test_everyday_headings_are_read(nodes_in, table):
    assert nodes_in(table) == [SERVER]


@pytest.mark.parametrize(
    ("cell", "cards"),
    [
        ("4x Tesla V100 32GB", {"Tesla V100 32GB": 4}),
        *((cell, {"A100": 4}) for cell in ("4 x A100", "4×A100", "4xA100", "4*A100", "4 A100", "4x A100 GPUs")),
        *(
            (cell, {"A100": 4})
            for cell in ("A100x4", "A100 x4", "A100 × 4", "A100 (x4)", "A100 (4x)", "A100:4", "gpu:A100:4")
        ),
        ("2x 4090", {"4090": 2}),
        ("8x MI300X", {"MI300X": 8}),
        ("4x A100, 80 GB", {"A100 80 GB": 4}),
        *((f"1x A100{joint}3x T4", {"A100": 1, "T4": 3}) for joint in (", ", " + ", " and ", "\n", " / ", "/", " ")),
        ("4x RTX 2080 Ti (11 GB each)", {"RTX 2080 Ti 11 GB": 4}),
        ("gpu:2", {"": 2}),
        *((cell, {}) for cell in ("none", "No", "-", "0")),
    ],
)
def test_one_cell_may_count_and_name_the_cards(nodes_in, cell, cards):
    [node] = nodes_in(f'name,cpus,gpu\na,8,"{cell}"')
    assert Counter(gpu.model for gpu in node.gpus) == cards


@pytest.mark.parametrize(
    "model",
    ["A100 PCIe x16", "7900 XTX", "7900XTX", "Titan X", "4090 Ti", "MI300X 192GB", "A100 MIG 1g.5gb", "A10 1/6"],
)
def test_a_number_in_a_models_name_is_no_count(nodes_in, model):
    assert nodes_in(f"name,cpus,gpus,gpu_model\na,8,2,{model}")[0].gpus == (Gpu(model),) * 2


def test_the_model_of_a_server_without_cards_is_not_read(nodes_in):
    assert nodes_in("name,Model,cpus,gpus\na,Dell R640,8,\nb,Intel NUC,8,0") == [Node("a", 8), Node("b", 8)]


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("cpu-[08-11]", "cpu-08 cpu-09 cpu-10 cpu-11"),
        ("n[1-2,9]", "n1 n2 n9"),
        ("web[09:10].lab", "web09.lab web10.lab"),
        ("r{1..2}n[1-2]", "r1n1 r1n2 r2n1 r2n2"),
        *((name, name) for name in ("r01-12", "ip-10-0-1-2", "gpu1-node2", "n[1]", "lab1–box2", "10.0.0.1")),
    ],
)
def test_a_host_range_is_one_node_for_each_name(nodes_in, written, names):
    assert nodes_in(json.dumps([{"name": written, "cpus": 4}])) == [Node(name, 4) for name in names.split()]


@pytest.mark.parametrize(
    ("word", "status"),
    [
        *((word, "up") for word in ("Active", "poweredOn", "In production")),
        *((word, "standby") for word in ("Planned", "SHUTOFF", "Powered off")),
        *((word, "draining") for word in ("Maintenance", '"Ready,SchedulingDisabled"')),
        *((word, "down") for word in ("Offline", "Not ready", "Out-of-service", "broken")),
    ],
)
def test_other_tools_words_for_a_status_are_read(nodes_in, word, status):
    [node] = nodes_in(f"Name,Status,vCPUs,Memory (MB),IP Address\nvm,{word},8.00,32768,192.0.2.10/24")
    assert node == Node("vm", 8, 32, status=status, ip="192.0.2.10")


@pytest.mark.parametrize(
    ("columns", "cells", "status"),
    [
        ("Status,State", "enabled,down", "down"),
        ("Status,State", "disabled,up", "down"),
        ("Status,State", "Active,Texas", "up"),
        ("Status,Power state", "Active,poweredOff", "standby"),
        ("Power state", "off", "standby"),
    ],
)
def test_the_worse_of_two_statuses_holds(nodes_in, columns, cells, status):
    assert nodes_in(f"name,cpus,{columns}\na,8,{cells}")[0].status == status


def test_a_large_size_is_believed_with_a_unit_or_with_the_cpus_to_match(nodes_in):
    assert [node.memory_gib for node in nodes_in("name,cpus,memory\na,224,4096\nb,2,2048 GB")] == [4096, 2048]
    assert nodes_in("name,cpus,memory_gib\na,2,2048")[0].memory_gib == 2048


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("name,vcpus,memory\na,16,65536", 'may be in megabytes. Name the column "memory (MB)" if it is'),
        ("name,vcpus,RAM\na,2,1024", "may be in megabytes"),
        ("name,vcpus,RAM\na,4,512", "may be in megabytes"),
        ("name,vcpus,RAM\na,128,8192", "may be in megabytes"),
        ("name,vcpus,disk\na,2,40960", "may be in megabytes"),
        ("name,vcpus,disk\na,16,20480", "may be in megabytes"),
        ("name,vcpus,RAM\na,128,2", 'may be in terabytes. Name the column "RAM (TB)" if it is'),
        ("name,vcpus,disk\na,64,7.68", "may be in terabytes"),
        ("name,vcpus,RAM\na,8,68719476736", 'If it is in bytes, name the column "RAM (bytes)"'),
        ("name,vcpus,disk\na,8,2x 960 GB", "has several parts, which may not add up"),
        ("name,cpu\na,1x 7543", "is not a number"),
        ("name,processors\na,2", '"cpus" is missing'),
        ("name,cpus,gpu,vram\na,2,4x T4,64", "looks like the sum over 4 cards"),
        ("name,cpus,gpu,vram\na,72,1x GH200,480", "is not what one GH200 has"),
        ("name,cpus,gpus,Model\na,8,2,Cisco UCS B200 M5", "may be the server's model"),
        ("name,cpus,gpus,vram\na,2,1,81920", "may be in megabytes"),
        ("name,cpu\na,32000", "may be in thousandths"),
        ('[{"name": "a", "cpus": 8, "workloads": [{"cpus": 2, "memory": 4096}]}]', "may be in megabytes"),
        ("name,cpus,gpus,vram\na,2,8,640", "looks like the sum over 8 cards"),
        ("name,cpus,gpu,vram\na,2,2x A100 40GB,80", "looks like the sum over 2 cards"),
        ("name,cpus,gpus,Model\na,8,4,Dell R760xa", "may be the server's model"),
        ("name,cpus,gpus,Model\na,8,8,NVIDIA DGX-1", "may be the server's model"),
        ("name,cpus,gpu\na,8,A100", "does not say how many cards"),
        ("name,cpus,gpu_model\na,8,A100", 'needs its number of cards in the column "gpus"'),
        ("name,cpus,gpus,vram\na,8,,80", "needs its number of cards"),
        ("name,cpus,gpu\na,8,2x A100 + T4", "does not say how many of each model"),
        ("name,cpus,gpus,gpu_model\na,8,2,A100 + T4", "does not say how many of each model"),
        ("name,cpus,gpus,gpu_model\na,8,2,4x A100", 'does not agree with "2"'),
        ("name,cpus,gpus,gpu_model\na,8,2x T4,A100", 'does not agree with "2x T4"'),
        ("name,cpus,gpu\na,8,100000x A100", "limit of 64 cards"),
        ("name,cpus,gpu\na,8,2x A100 (160GB total)", "looks like the sum over 2 cards"),
        ("name,cpus,gpu\na,8,4x A100 or 4x V100", "offers a choice"),
        ("name,cpus,Installed GPU config\na,8,4x A100", 'No column gives the GPUs, and "Installed GPU config"'),
        ("name,cpus,memory\n,,kg\na,2,8", 'seems to hold units, and "kg" is none'),
        ("name,CPUs,Cores\na,2,64", "one of them counts sockets"),
        ("name,cpus,Qty\ncompute,64,12", 'is not the number of nodes that "compute" names'),
        ("name,cpus,status\na,8,In use", "is not one of up"),
        ("name,cpus\nn[1-99999999999999],4", "more nodes than the 250,000"),
        ("name,cpus\nn[1-999][1-999],4", "more nodes than the 250,000"),
        ("name,cpus\nn[9-1],4", "runs backwards"),
        ("name,cpus\nn2,4\nn[1-3],4", 'holds "n2", which is also the name'),
        ("name,cpus,ip\nn[1-3],4,192.0.2.1", "cannot share an address"),
        *((f'name,cpus\n"{name}",4', "looks like several nodes") for name in ("node01-node12", "gpu1, gpu2")),
        *((f'name,cpus\n"{name}",4', "looks like several nodes") for name in ("n01..12", "n1 to n4", "db-[a:f]")),
        *((f"name,cpus\n{name},4", "looks like several nodes") for name in ("gpu1 gpu2", "n1 thru n4", "n<1-4>")),
        *(
            (f"name,cpus\n{name},4", "looks like several nodes")
            for name in ("4x R640", "cpu (12 nodes)", "a[1-2] b[1-2]")
        ),
        ("name,cpus,memory\nStorage,,\na,4,8", '"Storage" stands alone in its row'),
        ("name,cpus,memory\nLab PC,,\nOffice PC,4,8", '"Lab PC" stands alone in its row'),
        *((f"name,cpus,memory\na,4,8\n{row}", "stands alone in its row") for row in ("b 4 8", "b; 4; 8")),
        ("name,cpus,Rack\nnas,,M\na,4,A", 'Row 2: "nas" stands alone'),
        ("Rack,name,cpus\nA,a,4\nTotal,,4", "looks like a row of totals"),
        ("name,cpus,gpu\na,4,1x A100\n,,1x T4", 'Row 3, column "name": an empty value'),
        ("Asset,Oomph,RAM\na,4,8", '"name" and "cpus" are missing. The columns found: "Asset", "Oomph", "RAM".'),
        ('{"hypervisors": []}', 'The keys found: "hypervisors".'),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(refusal, table, cause):
    assert cause in refusal(table)


def test_our_own_heading_takes_any_gpu_memory(nodes_in):
    assert nodes_in("name,cpus,gpu,gpu_memory_gib\na,8,1x RTX 4090,96")[0].gpus == (Gpu("RTX 4090", "", 96),)


def test_a_request_table_doubts_megabytes_too(refusal):
    assert "may be in megabytes" in refusal("name,memory\ntrain,16384", read_request_table)


@pytest.mark.parametrize(
    ("printed", "words"),
    [
        ("NAME    STATUS   ROLES    AGE   VERSION\ngpu-1   Ready    <none>   9d    v1.34.1", "kubectl get nodes,pods"),
        ("\ufeff\napiVersion: v1\nitems: []", "kubectl get nodes,pods"),
        ("PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\ngpu* up infinite 2 idle g[1-2]", "scontrol show nodes"),
        ("Mon Mar  2 09:15:00 2026\nNODELIST   NODES PARTITION  STATE CPUS\nn1 1 main* idle 64", "scontrol show nodes"),
        ("$ sinfo -o '%n|%c|%m'\nHOSTNAMES|CPUS|MEMORY\nn1|64|515000", "scontrol show nodes"),
        ("GPU 0: NVIDIA H200 (UUID: GPU-0)", "a GPU tool's report"),
        ('resource "aws_instance" "box" {\n  ami = "x"\n}', "Terraform"),
        ('{"version": 4, "terraform_version": "1.9.0", "resources": []}', "Terraform"),
    ],
)
def test_other_output_of_a_known_tool_is_refused_by_name(refusal, printed, words):
    assert words in refusal(printed)
