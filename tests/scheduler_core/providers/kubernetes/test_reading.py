import tempfile
from base64 import b64decode, b64encode

import httpx2
import pytest

from scheduler_core.providers.protocol import ProviderError
from tests.rigs.waiting import until


@pytest.fixture
def busy_node(rig, cluster):
    cluster.add_node("g1", {"nvidia.com/gpu.product": "NVIDIA-L4"}, resources={"nvidia.com/gpu": "4"})
    cluster.add_pod("theirs", {"cpu": "8", "nvidia.com/gpu": "3"}, nodeName="g1")


def answering(monkeypatch, *replies):
    """These come first, and then the cluster's own."""
    waiting, send = list(replies), httpx2.HTTPTransport.handle_request
    monkeypatch.setattr("scheduler_core.providers.web.FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(
        httpx2.HTTPTransport, "handle_request", lambda *call: waiting.pop(0) if waiting else send(*call)
    )


def test_unfinished_pods_of_every_namespace_hold_capacity_under_their_owners(rig, cluster, busy_node):
    cluster.add_pod("done", {"cpu": "8"}, nodeName="g1")
    cluster.patch("/api/v1/namespaces/default/pods/done/status", {"status": {"phase": "Succeeded"}})
    cluster.add_pod("unplaced", {"cpu": "800"})
    inventory = rig.reader().read()
    assert [(it.owner, it.name, it.cpus, it.gpus) for it in inventory.nodes[0].workloads] == [
        ("default", "theirs", 8, 3)
    ]
    assert (inventory.warnings, inventory.traits.launches, inventory.traits.can_stop) == ([], True, False)


def test_what_we_call_free_is_exactly_what_the_real_scheduler_still_places(rig, cluster):
    def container(name, cpus, **more):
        return {"name": name, "image": "work", "resources": {"requests": {"cpu": cpus}}, **more}

    first = [container("sidecar", "2", restartPolicy="Always"), container("fetch", "9")]
    cluster.add_pod("with-sidecar", {"cpu": "4"}, nodeName="n1", initContainers=first)
    cluster.add_pod(
        "pod-level", {"cpu": "1"}, nodeName="n1", resources={"requests": {"cpu": "5"}, "limits": {"cpu": "6"}}
    )
    node = rig.nodes()["n1"]
    free = node.cpus - sum(work.cpus for work in node.workloads)
    assert free == 16
    too_large = rig.attempt(cpus=free + 0.001)
    until(lambda: "Insufficient cpu" in rig.launcher().create(too_large).step)
    rig.run(cpus=free)


def test_without_the_right_to_list_pods_nothing_is_free(rig, cluster, busy_node):
    rig.configure(kubeconfig=cluster.kubeconfig("nodes-only"))
    inventory = rig.reader().read()
    node = inventory.nodes[0]
    assert {card.condition for card in node.gpus} == {"blocked"}
    assert (node.reserved_cpus, node.reserved_memory_gib, bool(node.obstacle)) == (32, 128, True)
    assert "may not list the pods" in inventory.warnings[0]
    assert [it.tone for it in rig.reader().check() if "list on pods" in it.text] == ["bad"]


def test_a_kubeconfig_that_may_only_read_is_searched_and_not_launched_on(rig, cluster):
    rig.configure(kubeconfig=cluster.kubeconfig("reader"))
    inventory = rig.reader().read()
    assert (len(inventory.nodes), inventory.traits.launches) == (1, False)
    assert "list, create, patch, delete on jobs.batch" in inventory.warnings[0]


def test_a_check_creates_nothing_and_names_a_namespace_that_is_missing(rig, cluster):
    assert ({it.tone for it in rig.reader().check()}, rig.objects()) == ({"good"}, set())
    rig.configure(kubeconfig=cluster.kubeconfig("admin"), namespace="nowhere")
    assert rig.reader().check()[-1].text == "The namespace nowhere does not exist."


def test_with_a_storage_class_machines_stop_and_the_nodes_own_disk_sets_no_limit(rig):
    rig.configure(storage_class="fast")
    inventory = rig.reader().read()
    assert (inventory.traits.can_stop, inventory.traits.default_disk_gib, inventory.nodes[0].disk_gib) == (
        True,
        20,
        None,
    )


def test_a_listing_is_read_page_by_page(rig, cluster, busy_node, monkeypatch):
    monkeypatch.setattr("scheduler_core.providers.kubernetes.api.PAGE_SIZE", 1)
    assert list(rig.nodes()) == ["g1", "n1"]
    assert any("continue" in request.url.params for request in rig.requests)


@pytest.mark.parametrize("code", [410, 429, 503])
def test_a_reading_starts_again_after_a_passing_fault(rig, monkeypatch, code):
    answering(monkeypatch, httpx2.Response(code, json={"kind": "Status", "code": code, "message": "later"}))
    assert list(rig.nodes()) == ["n1"]


@pytest.mark.parametrize(
    "reply",
    [{"status_code": 200, "html": "<p>"}, {"status_code": 404, "html": "<p>"}, {"status_code": 200, "json": {}}],
)
def test_a_server_that_is_not_kubernetes_is_never_read_as_an_empty_cluster(rig, monkeypatch, reply):
    answering(monkeypatch, httpx2.Response(**reply))
    with pytest.raises(ProviderError, match="did not answer as Kubernetes does"):
        rig.nodes()


def test_a_wrong_token_is_told_in_plain_words(rig, cluster):
    rig.configure(kubeconfig=cluster.kubeconfig("nobody"))
    with pytest.raises(ProviderError, match="does not accept the kubeconfig's credentials"):
        rig.reader().check()


def test_the_clusters_certificate_is_checked_against_the_kubeconfig_alone(rig, cluster, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(cluster.folder / "apiserver.crt"))
    monkeypatch.setenv("HTTPS_PROXY", "not a proxy")
    for settings in ({"certificate-authority-data": ""}, {"tls-server-name": "other.example.org"}):
        rig.configure(kubeconfig=cluster.kubeconfig(**settings))
        with pytest.raises(ProviderError, match="certificate"):
            rig.nodes()
    rig.configure(kubeconfig=cluster.kubeconfig(**{"tls-server-name": "kubernetes.default"}))
    assert list(rig.nodes()) == ["n1"]


def test_a_client_certificate_signs_in_and_no_file_ever_names_its_key(rig, cluster, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.delattr(tempfile, "NamedTemporaryFile")
    pems = {"client-certificate-data": cluster.client_certificate, "client-key-data": cluster.client_key}
    rig.configure(
        kubeconfig=cluster.kubeconfig(credentials={key: b64encode(pem).decode() for key, pem in pems.items()})
    )
    assert (list(rig.nodes()), list(tmp_path.iterdir())) == (["n1"], [])


def test_a_token_that_ends_soon_is_told_of_and_that_of_a_secret_has_no_end(rig, cluster):
    def told_of(token):
        rig.configure(kubeconfig=cluster.kubeconfig(credentials={"token": token}))
        findings = [finding.tone for finding in rig.reader().check() if "token expires at 2" in finding.text]
        return findings, ["service-account-token" in it for it in rig.reader().read().warnings if "expires" in it]

    def created(hours):
        request = {"spec": {"expirationSeconds": hours * 3600}}
        return cluster.post("/api/v1/namespaces/default/serviceaccounts/default/token", request)["status"]["token"]

    subject = {"kind": "ServiceAccount", "name": "default", "namespace": "default"}
    binding = {
        "metadata": {"name": "account"},
        "subjects": [subject],
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
    }
    cluster.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    about = {"name": "lasting", "annotations": {"kubernetes.io/service-account.name": "default"}}
    secrets = "/api/v1/namespaces/default/secrets"
    cluster.post(secrets, {"metadata": about, "type": "kubernetes.io/service-account-token"})
    lasting = until(lambda: cluster.items(secrets)[0].get("data", {}).get("token"))
    assert told_of(b64decode(lasting).decode()) == ([], [])
    assert told_of(created(24)) == (["warn"], [True])
    assert told_of(created(8760)) == (["good"], [])
