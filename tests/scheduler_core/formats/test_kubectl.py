import json

import pytest

from scheduler_core.formats.kubernetes.objects import quantity
from scheduler_core.formats.node_files import read_node_file
from scheduler_core.model.gpu_names import gpu_label

GPU = "nvidia.com/gpu"
L4 = {f"{GPU}.product": "NVIDIA-L4", f"{GPU}.memory": "23034"}


def node(resources=None, labels=None, allocatable=None, ready="True", notes=None, **spec):
    capacity = {"cpu": "32", "memory": "128Gi", "pods": "110"} | (resources or {})
    status = {
        "capacity": capacity,
        "allocatable": capacity | (allocatable or {}),
        "conditions": [{"type": "Ready", "status": ready}],
        "addresses": [{"type": "Hostname", "address": "n1"}, {"type": "InternalIP", "address": "192.0.2.7"}],
    }
    metadata = {"name": "n1", "labels": labels, "annotations": notes}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def container(requests=None, limits=None, **more):
    return {"name": "work", "resources": {"requests": requests, "limits": limits}, **more}


def pod(limits=None, name="train", namespace="vision", status=None, **spec):
    spec = {"nodeName": "n1", "containers": [container(limits=limits)]} | spec
    return {"kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec, "status": status}


def listing(*items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


@pytest.fixture
def read(nodes_in):
    """With the pods of every namespace."""
    elsewhere = [pod(namespace=name, nodeName="n2") for name in ("kube-system", "default")]
    return lambda *items: nodes_in(listing(*items, *elsewhere))[0]


def cards_of(found):
    return [(gpu_label(card), card.condition) for card in found.gpus]


@pytest.mark.parametrize(
    ("written", "value"),
    [("1900m", 1.9), ("16Gi", 2**34), ("1G", 1e9), ("12e3", 12e3), ("2E", 2e18), (4, 4), (".5", 0.5)],
)
def test_quantities_are_read_as_kubernetes_means_them(written, value):
    assert quantity(written) == pytest.approx(value)


def test_what_is_not_allocatable_is_reserved(read):
    found = read(node(labels={"topology.kubernetes.io/region": "eu"}, allocatable={"cpu": "31500m", "memory": "120Gi"}))
    assert (found.cpus, found.reserved_cpus, found.memory_gib, found.reserved_memory_gib) == (32, 0.5, 128, 8)
    assert (found.disk_gib, found.ip, found.region, found.status) == (None, "192.0.2.7", "eu", "up")


@pytest.mark.parametrize("pods", [[], [pod()]])
def test_without_the_pods_of_every_namespace_no_card_is_known_to_be_free(saved, pods):
    inventory = read_node_file(saved(listing(node({GPU: "2"}, L4), *pods)))
    assert cards_of(inventory.nodes[0]) == [("L4 24 GB", "blocked")] * 2
    assert "--all-namespaces" in inventory.warnings[0]


@pytest.mark.parametrize("document", [node(), {"kind": "NodeList", "items": [node() | {"kind": None}]}])
def test_one_node_and_the_apis_own_list_are_read_too(nodes_in, document):
    assert [found.name for found in nodes_in(json.dumps(document))] == ["n1"]


SIDECAR = container({"cpu": "2"}, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        ({"containers": [container({"cpu": "1"}, {"cpu": "4"}), container(limits={"cpu": "2"})]}, 3),
        ({"initContainers": [container({"cpu": "6"}), container({"cpu": "5"})]}, 6),
        ({"initContainers": [SIDECAR, container({"cpu": "1"})]}, 6),
        ({"initContainers": [SIDECAR, container({"cpu": "5"})]}, 7),
        ({"initContainers": [container({"cpu": "5"}), SIDECAR]}, 6),
        ({"overhead": {"cpu": "250m"}}, 4.25),
        ({"resources": {"requests": {"cpu": "9"}}, "overhead": {"cpu": "1"}}, 10),
        ({"containers": [container()], "resources": {"limits": {"cpu": "9"}}}, 9),
        ({"status": {"containerStatuses": [{"name": "work", "allocatedResources": {"cpu": "8"}}]}}, 8),
        ({"nodeName": None, "status": {"nominatedNodeName": "n1"}}, 4),
        ({"nodeName": None}, 0),
        ({"status": {"phase": "Succeeded"}}, 0),
        ({"status": {"phase": "Failed"}}, 0),
    ],
)
def test_a_pod_holds_what_the_scheduler_counts(read, spec, cpus):
    assert sum(work.cpus for work in read(node(), pod({"cpu": "4"}, **spec)).workloads) == cpus


@pytest.mark.parametrize(
    ("resource", "labels", "card"),
    [
        (GPU, {f"{GPU}.product": "NVIDIA-H100-80GB-HBM3", f"{GPU}.memory": "81559"}, "H100 80 GB"),
        (GPU, {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}, "T4"),
        (GPU, {"karpenter.k8s.aws/instance-gpu-name": "a10g"}, "A10G"),
        (GPU, {"accelerator": "nvidia"}, "Unknown GPU"),
        (GPU, {f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.5gb", f"{GPU}.memory": "4864"}, "A100 MIG 1g.5gb"),
        (
            GPU,
            {"cloud.google.com/gke-accelerator": "nvidia-a100", "cloud.google.com/gke-gpu-partition-size": "1g.5gb"},
            "A100 MIG 1g.5gb",
        ),
        (
            "amd.com/gpu",
            {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.vram": "192G"},
            "MI300X 192 GB",
        ),
        ("habana.ai/gaudi", {}, "Gaudi"),
    ],
)
def test_a_cards_model_comes_from_the_makers_or_the_clouds_label(read, resource, labels, card):
    assert cards_of(read(node({resource: "1"}, labels))) == [(card, "ok")]


def test_with_mixed_mig_a_pod_holds_an_instance_of_its_own_size(read):
    sizes = {GPU: "1", "nvidia.com/mig-1g.10gb": "2", "nvidia.com/mig-3g.40gb": "1"}
    found = read(node(sizes, {f"{GPU}.product": "NVIDIA-A100-SXM4-80GB"}), pod({"nvidia.com/mig-3g.40gb": "1"}))
    assert [label for label, _ in cards_of(found)] == ["A100 80 GB", *["A100 MIG 1g.10gb"] * 2, "A100 MIG 3g.40gb"]
    assert [(work.gpus, work.cards) for work in found.workloads] == [(1, (3,))]


@pytest.mark.parametrize(
    ("resource", "labels"),
    [
        (GPU, {f"{GPU}.product": "NVIDIA-L4-SHARED", f"{GPU}.replicas": "4"}),
        (f"{GPU}.shared", {f"{GPU}.replicas": "4"}),
        (GPU, {f"{GPU}.count": "2"}),
        (GPU, {"cloud.google.com/gke-max-shared-clients-per-gpu": "4"}),
    ],
)
def test_time_slices_are_never_whole_idle_cards(read, resource, labels):
    found = read(node({resource: "8"}, L4 | labels), pod({resource: "1"}))
    assert (cards_of(found), found.workloads[0].gpus) == ([("L4 24 GB", "blocked")] * 2, 0.25)


def test_more_slices_than_any_node_has_cards_count_as_one_shared_card(read):
    assert cards_of(read(node({GPU: "1e9"}, L4))) == [("L4 24 GB", "blocked")]


T4_SLOTS = {"id": "GPU-a", "count": 10, "devmem": 15360, "type": "NVIDIA-Tesla T4"}


@pytest.mark.parametrize(
    ("resource", "key", "text"),
    [
        (GPU, "hami.io/node-nvidia-register", "GPU-a,10,15360,100,NVIDIA-Tesla T4,0,{}:"),
        (GPU, "hami.io/node-nvidia-register", "GPU-a,10,15360,100,NVIDIA-Tesla T4,0,{},1,hami-core:"),
        (GPU, "hami.io/node-nvidia-register", None),
        ("volcano.sh/vgpu-number", "volcano.sh/node-vgpu-register", "GPU-a,10,15360,NVIDIA-Tesla T4,{},hami-core:"),
    ],
)
def test_the_slots_of_a_sharing_plugin_are_the_cards_that_it_registers(read, resource, key, text):
    as_json = json.dumps([T4_SLOTS, T4_SLOTS | {"health": True}])
    notes = {key: text.format("false") + text.format("true") if text else as_json}
    found = read(node({resource: "20"}, {f"{GPU}.replicas": "1"}, {resource: "10"}, notes=notes))
    assert cards_of(found) == [("T4 16 GB", "offline"), ("T4 16 GB", "blocked")]


@pytest.mark.parametrize("text", ["[1]", "[", "GPU-a"])
def test_slots_whose_registry_cannot_be_read_are_not_free(read, text):
    found = read(node({GPU: "10"}, notes={"hami.io/node-nvidia-register": text}))
    assert {card.condition for card in found.gpus} == {"blocked"}


MI300X = {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.vram": "192G"}


@pytest.mark.parametrize(
    ("resources", "labels", "cards"),
    [
        ({"amd.com/spx_nps1": 1, "amd.com/cpx_nps4": 8}, MI300X, ["MI300X CPX"] * 8 + ["MI300X 192 GB"]),
        ({"amd.com/gpu": 64}, MI300X | {"amd.com/compute-memory-partition": "cpx_nps1"}, ["MI300X CPX"] * 64),
        ({"amd.com/gpu": 16}, MI300X, ["MI300X slice"] * 16),
        ({"amd.com/gpu": 8}, {f"beta.{key}": value for key, value in MI300X.items()}, ["MI300X 192 GB"] * 8),
        ({"nvidia.com/gpu-6gb": 4}, L4 | {f"{GPU}.count": "1"}, ["L4 slice 6 GB"] * 4),
        ({"nvidia.com/gpu-24gb": 1}, L4, ["L4 24 GB"]),
        ({"nvidia.com/a100": 1, "nvidia.com/l4": 1}, L4, ["A100", "L4 24 GB"]),
        ({"nvidia.com/gpu-h100-80gb": 1}, {}, ["H100 80 GB"]),
        ({"nvidia.com/big": 1}, {"nvidia.com/big.product": "NVIDIA-H200"}, ["H200"]),
        ({"example.com/gpu": 2}, {}, ["Unknown GPU"] * 2),
        ({GPU: 28}, {f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.5gb"}, ["A100 MIG 1g.5gb"] * 28),
        ({GPU: 1, "koordinator.sh/gpu": 100, "nvidia.com/gpumem": 23034, "nvidia.com/hostdev": 8}, L4, ["L4 24 GB"]),
        ({"nvidia.com/rdma_shared_a": 63, "hugepages-1Gi": 4, "devices.kubevirt.io/kvm": 1000}, {}, []),
    ],
)
def test_renamed_and_partitioned_resources_are_cards_and_each_counts_once(read, resources, labels, cards):
    assert cards_of(read(node(resources, labels))) == [(card, "ok") for card in cards]


@pytest.mark.parametrize(
    ("resources", "labels", "held", "reason"),
    [
        ({GPU: 2, "koordinator.sh/gpu-core": 200}, {}, {"koordinator.sh/gpu-core": 50}, "koordinator.sh/gpu-core"),
        ({"aliyun.com/gpu-count": 2, "aliyun.com/gpu-mem": 30}, {}, {}, "shared"),
        ({"gpu.intel.com/i915": 10}, {"gpu.intel.com/cards": "card0.card1"}, {}, "shared"),
        ({"nvidia.com/GA102GL_A10": 2}, {f"{GPU}.workload.config": "vm-passthrough"}, {}, "virtual machines"),
        ({"nvidia.com/TU104GL_Tesla_T4": 2}, {}, {}, "virtual machines"),
        ({"nvidia.com/GRID_T4-8Q": 2}, {}, {}, "virtual machines"),
        ({"gpu.intel.com/i915": 10, "gpu.intel.com/millicores": 2000}, {}, {}, "shared"),
        ({GPU: 2, "nvidia.com/gpumem": 23034}, {}, {}, "shared"),
    ],
)
def test_cards_that_are_given_out_in_another_way_are_blocked_and_say_so(read, resources, labels, held, reason):
    found = read(node(resources, labels), pod(held))
    assert [(card.condition, reason in card.reason) for card in found.gpus] == [("blocked", True)] * 2


@pytest.mark.parametrize(
    ("capacity", "labels"),
    [(4, {"count": "2", "replicas": "1"}), (4, {"count": "1", "sharing-strategy": "none"}), (8, {"count": "7"})],
)
def test_two_models_on_a_node_are_whole_cards_of_no_certain_model(read, capacity, labels):
    found = read(node({GPU: capacity}, L4 | {f"{GPU}.{key}": value for key, value in labels.items()}))
    assert cards_of(found) == [("Unknown GPU", "ok")] * capacity


@pytest.mark.parametrize(
    ("resources", "labels", "told"),
    [
        ({"tencent.com/vcuda-core": 200}, {}, "no count of cards"),
        ({GPU: 3}, {f"{GPU}.count": "2"}, "several models"),
        ({GPU: 0}, {f"{GPU}.present": "true"}, "signs of GPUs"),
        ({}, {"cloud.google.com/gke-accelerator": "nvidia-l4"}, "signs of GPUs"),
        ({"nvidia.com/fast": 2}, {}, "signs of GPUs"),
    ],
)
def test_what_cannot_be_told_of_a_nodes_cards_is_a_warning(saved, resources, labels, told):
    items = node(resources, labels), pod(), pod(namespace="other")
    (warning,) = read_node_file(saved(listing(*items))).warnings
    assert "n1" in warning
    assert told in warning


def test_network_cards_do_not_stand_in_for_gpus_that_no_plugin_offers(read):
    found = read(node({"nvidia.com/ib": 2}, L4 | {f"{GPU}.count": "2"}))
    assert cards_of(found) == [("L4 24 GB", "offline")] * 2


def test_hygons_slots_are_the_cards_that_hami_registers(read):
    notes = {"hami.io/node-dcu-register": "DCU-0,4,32768,100,DCU-Z100,0,true:"}
    [card] = read(node({"hygon.com/dcunum": 4}, notes=notes)).gpus
    assert (card.vendor, card.memory_gib, card.condition) == ("Hygon", 32, "blocked")


def test_a_card_that_its_plugin_does_not_offer_is_offline(read):
    assert [card.condition for card in read(node({GPU: "2"}, allocatable={GPU: "1"})).gpus] == ["ok", "offline"]
    assert [card.condition for card in read(node(labels={f"{GPU}.count": "1"})).gpus] == ["offline"]
    assert [card.condition for card in read(node({GPU: "1"}, {f"{GPU}.count": "2"})).gpus] == ["ok", "offline"]


@pytest.mark.parametrize(
    ("changes", "status", "obstacle"),
    [
        ({"unschedulable": True}, "draining", "is cordoned"),
        ({"ready": "Unknown"}, "down", "is not ready"),
        ({"taints": [{"key": "team", "value": "a", "effect": "NoExecute"}]}, "up", "has the taint team=a:NoExecute"),
        ({"allocatable": {"pods": "1"}}, "up", "has reached its limit of 1 pods"),
        ({"labels": {"kubernetes.io/os": "windows"}}, "up", "does not run Linux"),
    ],
)
def test_a_node_that_takes_no_pod_says_why_and_offers_no_card(read, changes, status, obstacle):
    found = read(node({GPU: "1"}, **changes), pod())
    assert (found.status, found.obstacle, found.gpus[0].condition) == (status, obstacle, "blocked")


def test_the_gpu_taint_keeps_only_cpu_work_away(read):
    taints = [{"key": GPU, "effect": "NoSchedule"}, {"key": "spare", "effect": "PreferNoSchedule"}]
    found = read(node({GPU: "1"}, taints=taints))
    assert (found.gpu_work_only, found.obstacle, found.gpus[0].condition) == (True, "", "ok")


@pytest.mark.parametrize(
    ("items", "told"),
    [
        ([node({"memory": "12 GB"})], 'items[0].status.capacity.memory: "12 GB" is not a Kubernetes quantity'),
        ([node(taints="none")], 'items[0].spec.taints: "none" is not what Kubernetes writes there.'),
        ([{"kind": "Node"}], "items[0].metadata is missing."),
        ([node(), 7], 'items[1]: "7" is not what'),
        ([node(), node()], 'items[1]: "n1" is also the name of an earlier node.'),
        ([node(), pod() | {"kind": "POD"}], 'items[1].kind: "POD" is neither Node nor Pod.'),
        ([node(), pod(nodeName="N1 ")], 'items[1].spec.nodeName: "N1 " is not what'),
        ([pod()], "The file has no Kubernetes nodes"),
    ],
)
def test_a_fault_is_named_with_its_place(refusal, items, told):
    assert told in refusal(listing(*items))


def test_the_faults_of_all_items_are_listed_at_once(refusal):
    wrong = [node(allocatable={"cpu": cpu}) for cpu in ("many", "few")]
    lines = refusal(listing(node(), *wrong, {"kind": "Pod"}, {"kind": "Job"}, node())).splitlines()
    assert [line.partition(" Save ")[0] for line in lines] == [
        'items[1].status.allocatable.cpu: "many" is not a Kubernetes quantity, such as 500m or 16Gi. '
        'Also in items[2] ("few").',
        "items[3].metadata is missing.",
        'items[4].kind: "Job" is neither Node nor Pod.',
        'items[5]: "n1" is also the name of an earlier node.',
    ]
