import re
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.model.requests.request import Request, Scheduling
from scheduler_core.providers.kubernetes.manifests import Manifests
from scheduler_core.providers.kubernetes.rights import TO_LAUNCH
from scheduler_core.providers.protocol import Denied, Refused
from tests.rigs.kubernetes import CLAIMS, JOBS, NAMESPACE, PODS, SECRETS, SERVICES
from tests.rigs.waiting import until
from tests.scheduler_core.providers.contract import reach

GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


def asking(**machine):
    return Request.model_validate({"machine": machine})


def refusal_of(rig, attempt):
    """With no kubelet at work."""

    def refusal():
        try:
            rig.launcher().create(attempt)
        except Refused as refused:
            return refused

    return until(refusal)


def end_of(rig, attempt):
    return until(lambda: (seen := rig.launcher().observe(attempt)).presence != "running" and seen)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("scheduler_core.providers.kubernetes.parts.SCHEDULING_PATIENCE", timedelta(seconds=-5))


@pytest.fixture
def cards(rig, cluster):
    cluster.add_node("g1", {"nvidia.com/gpu.product": "NVIDIA-L4"}, [GPU_TAINT], {"nvidia.com/gpu": "4"})
    return rig.nodes()["g1"].gpus


def test_a_gpu_machine_binds_to_its_tainted_node_and_reserves_what_it_asked_for(rig, cluster, cards):
    attempt = rig.run(node_name="g1", cpus=2.5, memory_gib=16, disk_gib=10, cards=cards[:2])
    spec = cluster.bound_pod()["spec"]
    size = {"cpu": "2500m", "memory": "16Gi", "nvidia.com/gpu": "2"}
    resources = {"requests": size | {"ephemeral-storage": "10Gi"}, "limits": size}
    assert (spec["nodeName"], spec["containers"][0]["resources"]) == ("g1", resources)
    assert {"medium": "Memory", "sizeLimit": "8Gi"} in [volume.get("emptyDir") for volume in spec["volumes"]]
    assert spec["containers"][0]["image"] == rig.config.default_gpu_image
    assert [(work.id, work.cpus, work.gpus) for work in rig.nodes()["g1"].workloads] == [(attempt.id, 2.5, 2)]


def test_a_cpu_machine_tolerates_no_gpu_taint_and_is_told_the_schedulers_reason(rig, cluster, cards, impatient):
    refusal = refusal_of(rig, rig.attempt(node_name="g1"))
    [pod] = cluster.items(PODS)
    assert not [it for it in pod["spec"]["tolerations"] if "gpu" in it["key"]]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in pod["spec"]["containers"][0]["env"]
    assert (type(refusal), "untolerated taint" in str(refusal)) == (Refused, True)


def test_a_pod_that_does_not_fit_waits_a_while_and_says_why(rig):
    attempt = rig.attempt(cpus=64)
    until(lambda: "Insufficient cpu" in rig.launcher().create(attempt).step)
    assert rig.launcher().create(attempt).presence == "starting"


def test_a_taint_that_the_admin_listed_is_tolerated(rig, cluster):
    cluster.add_node("lab", taints=[{"key": "dedicated", "value": "lab", "effect": "NoSchedule"}])
    assert rig.nodes()["lab"].obstacle == "has the taint dedicated=lab:NoSchedule"
    rig.configure(tolerations="dedicated=lab:noschedule")
    rig.run(node_name="lab")
    assert (rig.nodes()["lab"].obstacle, cluster.bound_pod()["spec"]["nodeName"]) == ("", "lab")


def test_mig_instances_are_asked_for_by_their_own_resource(rig, cluster):
    sizes = {"nvidia.com/mig-1g.10gb": "2", "nvidia.com/mig-3g.40gb": "1"}
    cluster.add_node("mig", {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}, [GPU_TAINT], sizes)
    rig.run(node_name="mig", cards=rig.nodes()["mig"].gpus[2:])
    assert cluster.bound_pod()["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/mig-3g.40gb"] == "1"
    assert [work.cards for work in rig.nodes()["mig"].workloads] == [(2,)]


def test_a_machine_has_no_token_unless_it_names_a_service_account(rig, cluster):
    rig.run()
    assert not [it for it in cluster.bound_pod()["spec"]["volumes"] if "projected" in it]
    cluster.empty()
    cluster.add_node("n1", {"disk": "nvme"})
    cluster.http.post(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts", json={"metadata": {"name": "trainer"}})
    selector = {"disk": "nvme", "accelerator": "infer"}
    rig.run(request=asking(instance_permission_set="trainer", kubernetes_node_selector=selector))
    spec = cluster.bound_pod()["spec"]
    assert (spec["serviceAccountName"], spec["nodeSelector"]) == ("trainer", {"disk": "nvme"})
    assert [it for it in spec["volumes"] if "projected" in it]


def test_metadata_marks_the_job_and_never_the_pod(rig, cluster):
    rig.run(metadata={"team": "vision", "contact": "member@example.org"})
    job, pod = cluster.items(JOBS)[0]["metadata"], cluster.bound_pod()["metadata"]
    assert (job["labels"]["team"], job["annotations"]["contact"]) == ("vision", "member@example.org")
    assert not {"team", "contact"} & {*pod["labels"], *pod["annotations"]}


def test_mounts_reach_the_pod_and_outlive_it(rig, cluster):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.post(CLAIMS, {"metadata": {"name": "sets"}, "spec": spec})
    rig.configure(mounts="sets:/sets:ro\n/nfs/{user}:/work")
    attempt = rig.run()
    pod = cluster.bound_pod()["spec"]
    volumes = {volume.pop("name"): volume for volume in pod["volumes"]}
    mounts = {it["mountPath"]: (volumes[it["name"]], "readOnly" in it) for it in pod["containers"][0]["volumeMounts"]}
    assert mounts["/sets"] == ({"persistentVolumeClaim": {"claimName": "sets"}}, True)
    assert mounts["/work"] == ({"hostPath": {"path": "/nfs/member", "type": "DirectoryOrCreate"}}, False)
    reach(rig, "delete", attempt, "absent")
    assert rig.objects() == {(CLAIMS, "sets")}


@pytest.mark.parametrize("mounts", ["/nfs/{user}:/work\n/nfs/sets:/sets:ro", "{user}:/work\nsets:/sets:ro"])
def test_a_user_with_the_name_of_a_shared_mount_does_not_get_to_write_to_it(rig, cluster, mounts):
    rig.configure(mounts=mounts)
    with pytest.raises(Denied, match="sets cannot be mounted"):
        rig.launcher().create(rig.attempt(owner="sets"))
    assert cluster.items(JOBS) == []


def test_ssh_lines_use_the_sources_host_ports_and_jump_host(rig, cluster):
    spec = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 31000}]}
    cluster.post("/api/v1/namespaces/default/services", {"metadata": {"name": "web"}, "spec": spec})
    rig.configure(ssh_host="lab.example.org", jump_host="gate.example.org", first_port=31000, last_port=31002)
    first, second = (rig.launcher().observe(rig.run()).ssh for _ in range(2))
    assert (first.host, first.port, first.jump, second.port) == ("lab.example.org", 31001, "gate.example.org", 31002)
    with pytest.raises(Denied, match="Every ssh port from 31000 to 31002 is taken"):
        rig.launcher().create(rig.attempt())
    rig.configure(first_port=22, last_port=23)
    with pytest.raises(Denied, match="30000-32767"):
        rig.launcher().create(rig.attempt())


def test_a_restart_keeps_the_volume_the_port_and_the_host_key_and_takes_the_newest_keys(rig, cluster):
    rig.configure(storage_class="fast")
    attempt = rig.run(disk_gib=600)
    before, [claim] = rig.launcher().observe(attempt).ssh, cluster.items(CLAIMS)
    rig.launcher().warn(attempt, "It ends soon.")
    stopped = reach(rig, "stop", attempt, "stopped")
    assert (cluster.items(PODS), rig.launcher().observe(stopped).ended_by) == ([], "")
    attempt = reach(rig, "create", replace(stopped, public_keys=("ssh-ed25519 BBBB",)), "running")
    assert (rig.launcher().observe(attempt).ssh, cluster.items(CLAIMS)) == (before, [claim])
    assert (before.host, before.host_key[:12]) == ("127.0.0.1", "ssh-ed25519 ")
    assert claim["spec"]["resources"]["requests"] == {"storage": "600Gi"}
    data = cluster.items(SECRETS)[0]["data"]
    assert (b64decode(data["authorized_keys"]), "notice" in data) == (b"ssh-ed25519 BBBB\n", False)


def test_the_clusters_deadline_moves_with_ours_and_ends_the_machine_without_us(rig, cluster):
    attempt = rig.run(scheduling=Scheduling(max_run_duration=3600))
    assert cluster.items(JOBS)[0]["spec"]["activeDeadlineSeconds"] == 3600 + 20 * 60 + 5 * 60
    started = datetime.fromisoformat(until(lambda: cluster.items(JOBS)[0]["status"].get("startTime")))
    rig.launcher().set_deadline(replace(attempt, expires_at=started + timedelta(days=1)))
    assert cluster.items(JOBS)[0]["spec"]["activeDeadlineSeconds"] == 86400 + 5 * 60
    rig.launcher().set_deadline(replace(attempt, expires_at=datetime.now(UTC) - timedelta(hours=1)))
    until(lambda: "deletionTimestamp" in cluster.items(PODS)[0]["metadata"])
    until(lambda: cluster.items(JOBS)[0]["status"].get("conditions"))
    assert (end_of(rig, attempt).presence, end_of(rig, attempt).ended_by) == ("deleting", "expired")


def test_a_full_quota_is_told_in_the_clusters_words(rig, cluster):
    quotas = f"/api/v1/namespaces/{NAMESPACE}/resourcequotas"
    cluster.post(quotas, {"metadata": {"name": "lab"}, "spec": {"hard": {"requests.cpu": "2"}}})
    until(lambda: cluster.items(quotas)[0]["status"].get("used"))
    refusal = refusal_of(rig, rig.attempt(cpus=4))
    assert (type(refusal), "exceeded quota: lab" in str(refusal)) == (Denied, True)


def test_pods_meet_the_baseline_standard_and_a_stricter_one_is_told(rig, cluster):
    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        cluster.patch(f"/api/v1/namespaces/{NAMESPACE}", {"metadata": {"labels": labels}})

    enforce("baseline")
    rig.run()
    enforce("restricted")
    refusal = refusal_of(rig, rig.attempt())
    assert (type(refusal), "violates PodSecurity" in str(refusal)) == (Denied, True)


def test_a_service_account_that_does_not_exist_is_named(rig):
    assert '"ghost" not found' in str(refusal_of(rig, rig.attempt(request=asking(instance_permission_set="ghost"))))


@pytest.mark.parametrize(
    ("phase", "state", "told"),
    [
        ("Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "manifest unknown"}}, "pulled: manifest"),
        ("Failed", {"terminated": {"exitCode": 1, "message": "The image has no sshd"}}, "1: The image has no sshd"),
    ],
)
def test_an_image_that_cannot_run_is_tried_on_no_other_node(rig, cluster, phase, state, told):
    attempt = rig.attempt(image="nothing:1")
    rig.launcher().create(attempt)
    cluster.set_container(cluster.bound_pod(), phase, **state)
    with pytest.raises(Denied, match=told):
        rig.launcher().create(attempt)


def test_a_pull_that_may_pass_is_waited_for_and_then_leaves_other_nodes_to_try(rig, cluster):
    attempt = rig.attempt(image="access-denied:1")
    rig.launcher().create(attempt)
    pod = cluster.bound_pod()
    waiting = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "access-denied:1"'}
    cluster.set_container(pod, "Pending", waiting=waiting)
    about = {"kind": "Pod", "namespace": NAMESPACE, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
    said = 'Failed to pull image "access-denied:1": 429 Too Many Requests - Server message: toomanyrequests'
    event = {"involvedObject": about, "type": "Warning", "reason": "Failed", "message": said, "count": 1}
    events = f"/api/v1/namespaces/{NAMESPACE}/events"
    cluster.post(events, event | {"metadata": {"name": attempt.id}})
    assert "toomanyrequests" in rig.launcher().create(attempt).step
    cluster.patch(f"{events}/{attempt.id}", {"count": 6})
    assert type(refusal_of(rig, attempt)) is Refused
    cluster.patch(f"{events}/{attempt.id}", {"count": 1, "message": "Failed to pull image: pull access denied"})
    assert type(refusal_of(rig, attempt)) is Denied


def test_a_disk_limit_that_the_namespace_adds_is_told(rig, cluster):
    limits = [{"type": "Container", "default": {"ephemeral-storage": "20Gi"}}]
    cluster.post(
        f"/api/v1/namespaces/{NAMESPACE}/limitranges", {"metadata": {"name": "disk"}, "spec": {"limits": limits}}
    )
    assert "has written over 20Gi" in rig.launcher().observe(rig.run(disk_gib=10)).alert


def test_a_node_that_turns_the_pod_away_leaves_other_nodes_to_try(rig, cluster):
    attempt = rig.attempt()
    rig.launcher().create(attempt)
    cluster.set_status(cluster.bound_pod(), phase="Failed", reason="OutOfcpu", message="Node didn't have enough cpu")
    refusal = refusal_of(rig, attempt)
    assert (type(refusal), str(refusal)) == (Refused, "Its node ended it: Node didn't have enough cpu.")


def test_a_machine_that_ran_out_of_memory_says_so_and_starts_again_on_its_volume(rig, cluster):
    rig.configure(storage_class="fast")
    attempt = rig.run()
    cluster.set_container(cluster.bound_pod(), "Failed", terminated={"exitCode": 137, "reason": "OOMKilled"})
    seen = end_of(rig, attempt)
    assert (seen.presence, seen.ended_by, "more memory" in seen.cause) == ("stopped", "", True)
    again = reach(rig, "create", replace(attempt, handle=seen.handle), "running")
    assert (rig.machines_of(attempt), rig.launcher().observe(again).cause) == (1, "")


def test_a_restart_that_fails_is_refused_once_and_can_be_tried_again(rig, cluster):
    rig.configure(storage_class="fast")
    attempt = reach(rig, "stop", rig.run(), "stopped")
    rig.launcher().create(attempt)
    cluster.set_container(cluster.bound_pod(), "Failed", terminated={"exitCode": 1})
    assert "code 1" in str(refusal_of(rig, attempt))
    assert rig.launcher().observe(attempt).presence != "stopped", "or the failed Job would never be cleared"
    reach(rig, "create", reach(rig, "stop", attempt, "stopped"), "running")


def test_a_node_that_runs_short_says_why_it_evicted(rig, cluster):
    attempt = rig.run()
    cluster.set_status(cluster.bound_pod(), phase="Failed", reason="Evicted", message="The node was low on disk.")
    seen = end_of(rig, attempt)
    assert (seen.presence, seen.cause) == ("deleting", "Its node evicted it: The node was low on disk.")


@pytest.mark.parametrize("pod_is_gone", [False, True])
@pytest.mark.parametrize("ended_by", ["preempted", "maintenance", "user"])
def test_who_ended_a_machine_is_told_even_after_its_pod_has_gone(rig, cluster, ended_by, pod_is_gone):
    attempt, name = rig.run(cpus=20), cluster.bound_pod()["metadata"]["name"]
    if ended_by == "preempted":
        cluster.add_pod("urgent", {"cpu": "20"}, priorityClassName="system-cluster-critical")
    elif ended_by == "maintenance":
        cluster.post(
            f"{PODS}/{name}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        )
    else:
        cluster.http.delete(f"{PODS}/{name}")
    until(lambda: "deletionTimestamp" in cluster.items(PODS)[0]["metadata"])
    if pod_is_gone:
        until(lambda: rig.tick() or not cluster.items(PODS))
    seen = end_of(rig, attempt)
    assert (seen.presence, seen.ended_by, bool(seen.cause)) == ("deleting", ended_by, True)
    assert rig.launcher().create(attempt).presence == "deleting"


def test_the_scripts_log_and_exit_code_come_from_the_pods_log_where_it_can_be_read(rig, cluster):
    attempt = rig.run(startup_script="echo hello; exit 3")
    assert rig.launcher().observe(attempt).log is None
    cluster.logs.text = "nodeyard: the start-up script is running\nhello\n"
    seen = rig.launcher().observe(attempt)
    assert (seen.log, seen.script_running, seen.script_exit_code) == ("hello\n", True, None)
    cluster.logs.text += "\nnodeyard: the start-up script ended: 3\n"
    seen = rig.launcher().observe(attempt)
    assert (seen.log, seen.script_running, seen.script_exit_code) == ("hello\n", False, 3)


def test_a_running_machine_that_lost_its_service_raises_an_alert(rig, cluster):
    attempt = rig.run()
    cluster.http.delete(SERVICES)
    seen = rig.launcher().observe(attempt)
    assert (seen.presence, "ssh cannot reach it" in seen.alert) == ("running", True)


def test_every_right_that_the_manual_asks_for_is_used(rig, cluster):
    rig.configure(storage_class="fast")
    attempt = rig.run(startup_script="true")
    rig.launcher().authorize(replace(attempt, public_keys=()))
    assert not cluster.items(SECRETS)[0]["data"]["authorized_keys"]
    rig.launcher().set_deadline(attempt)
    cluster.http.delete(JOBS, params={"propagationPolicy": "Orphan"})
    until(lambda: not cluster.items(JOBS))
    reach(rig, "delete", attempt, "absent")
    refused = rig.attempt(request=asking(instance_permission_set="ghost"))
    refusal_of(rig, refused)
    reach(rig, "delete", refused, "absent")
    verbs, used = {"GET": "list", "POST": "create", "PATCH": "patch", "DELETE": "delete"}, set()
    for request in rig.requests:
        if found := re.search(rf"/{NAMESPACE}/(\w+)(/.*/log)?", request.url.path):
            used.add(("pods/log", "get") if found[2] else (found[1], verbs[request.method]))
    assert used == {(name.partition(".")[0], verb) for name, verbs in TO_LAUNCH.items() for verb in verbs}


def test_a_members_own_image_is_always_pulled_and_gets_no_pull_secret_of_the_service_account(rig):
    def pulling(**fields):
        attempt = rig.attempt(image="registry.example.org/private:1", **fields)
        pod = Manifests(rig.config, attempt, {}).job(datetime.now(UTC))["spec"]["template"]["spec"]
        return pod["containers"][0].get("imagePullPolicy"), len(pod.get("imagePullSecrets") or ())

    assert (pulling(), pulling(image_is_vetted=False)) == ((None, 0), ("Always", 1))
