"""Kubernetes' real API server, scheduler and controllers on loopback. Nodes, kubelets and volumes are played here.

K8S_BIN names the folder with the programs, unless they are on PATH.
"""

import atexit
import functools
import json
import os
import shutil
import ssl
import subprocess
import tempfile
import threading
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from scheduler_core.providers.kubernetes.rights import TO_DIAL, TO_LAUNCH, TO_READ
from tests.programs import missing
from tests.rigs.ports import free_port
from tests.rigs.waiting import until

NAMESPACE = "machines"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
OTHER_PATHS = [f"/api/v1/namespaces/{NAMESPACE}/{name}" for name in ("persistentvolumeclaims", "services", "secrets")]
CLAIMS, SERVICES, SECRETS = OTHER_PATHS
# Each user has exactly these rules: those in the whole cluster, and those in the namespace.
USERS = {
    "nodeyard": (TO_READ, TO_LAUNCH | TO_DIAL),
    "no-way-in": (TO_READ, TO_LAUNCH),
    "reader": (TO_READ, {}),
    "nodes-only": ({"nodes": ("list",)}, TO_LAUNCH | TO_DIAL),
}
READY = [{"type": "Ready", "status": "True"}]


def token_of(user):
    return f"{user}-s3cret-token"


def program(name):
    path = os.pathsep.join([os.environ.get("K8S_BIN", ""), os.environ["PATH"]])
    return shutil.which(name, path=path) or missing(f"{name}, in K8S_BIN or on PATH")


class _Logs(BaseHTTPRequestHandler):
    """The one part of a kubelet that the API server calls."""

    def do_GET(self):
        self.send_response(500 if self.server.text is None else 200)
        self.end_headers()
        self.wfile.write((self.server.text or "").encode())

    def log_message(self, *arguments):
        """Quiet."""


class Cluster:
    more_controllers = more_tokens = more_options = ()  # for a real node

    def __init__(self):
        programs = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
        self._programs, self._started = {name: program(name) for name in programs}, []
        self.folder = Path(tempfile.mkdtemp(prefix="kubernetes-"))
        atexit.register(self.end)
        self._start_api_server()
        (self.folder / "config").write_text(self.kubeconfig("admin"))
        common = ("--kubeconfig=config", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500")
        self._start("kube-scheduler", *common)
        controllers = "job,garbagecollector,serviceaccount,resourcequota,pvc-protection,serviceaccount-token"
        signing = "--service-account-private-key-file=sa.key"
        controllers = ",".join([controllers, *self.more_controllers])
        self._start("kube-controller-manager", *common, f"--controllers={controllers}", signing)
        self.logs = ThreadingHTTPServer(("127.0.0.1", 0), _Logs)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "apiserver.crt", self.folder / "apiserver.key")
        self.logs.socket = tls.wrap_socket(self.logs.socket, server_side=True)
        threading.Thread(target=self.logs.serve_forever, daemon=True).start()
        self.post("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        for user, (everywhere, here) in USERS.items():
            self._grant(user, "ClusterRole", everywhere, "")
            self._grant(user, "Role", here, f"/namespaces/{NAMESPACE}")
        for namespace in ("default", NAMESPACE):
            until(lambda at=namespace: self.items(f"/api/v1/namespaces/{at}/serviceaccounts"))

    def _start(self, name, *options):
        with (self.folder / f"{name}.log").open("w") as log:
            command = [self._programs[name], *options]
            self._started.append(subprocess.Popen(command, cwd=self.folder, env={}, stdout=log, stderr=log))

    def _start_api_server(self):
        port, etcd_port, peer_port = free_port(), free_port(), free_port()
        self.url, etcd = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{etcd_port}"
        pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        (self.folder / "sa.key").write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem))
        tokens = [f"{token_of('admin')},admin,admin,system:masters", *(f"{token_of(it)},{it},{it}" for it in USERS)]
        (self.folder / "tokens.csv").write_text("\n".join([*tokens, *self.more_tokens]))
        self.client_certificate, self.client_key = _self_signed("nodeyard", pem)
        (self.folder / "clients.crt").write_bytes(self.client_certificate)
        (self.folder / "clients.key").write_bytes(self.client_key)
        urls = f"--listen-client-urls={etcd} --advertise-client-urls={etcd}"
        self._start("etcd", *urls.split(), f"--listen-peer-urls=http://127.0.0.1:{peer_port}", "--unsafe-no-fsync")
        options = (
            f"--etcd-servers={etcd} --cert-dir=. --secure-port={port} --bind-address=127.0.0.1 "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=192.0.2.0/24 "
            "--token-auth-file=tokens.csv --client-ca-file=clients.crt --authorization-mode=RBAC "
            "--service-account-key-file=sa.key --service-account-signing-key-file=sa.key "
            "--service-account-issuer=https://rig.invalid --disable-admission-plugins=TaintNodesByCondition "
            "--watch-cache=false"  # with an old etcd a cached watch can fail
        )
        self._start("kube-apiserver", *options.split(), *self.more_options)
        until(self._is_ready, "the API server is ready")

    def _is_ready(self):
        assert all(it.poll() is None for it in self._started), (self.folder / "kube-apiserver.log").read_text()[-2000:]
        try:
            verify = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
            headers = {"Authorization": f"Bearer {token_of('admin')}"}
            self.http = httpx.Client(base_url=self.url, verify=verify, headers=headers, trust_env=False, timeout=60)
            return self.http.get("/readyz").is_success
        except (OSError, httpx.TransportError):
            return False

    def end(self):
        atexit.unregister(self.end)
        for process in reversed(self._started):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)

    def _grant(self, user, kind, rights, where):
        rules = [
            {"apiGroups": [name.partition(".")[2]], "resources": [name.partition(".")[0]], "verbs": verbs}
            for name, verbs in rights.items()
        ]
        path, metadata = f"/apis/rbac.authorization.k8s.io/v1{where}/{kind.lower()}", {"name": user}
        self.post(f"{path}s", {"metadata": metadata, "rules": rules})
        binding = {"subjects": [{"kind": "User", "name": user}], "roleRef": {"kind": kind, "name": user}}
        self.post(f"{path}bindings", {"metadata": metadata, **binding})

    def kubeconfig(self, user="nodeyard", credentials=None, **cluster):
        authority = b64encode((self.folder / "apiserver.crt").read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority} | cluster
        document = {
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": user, "user": credentials or {"token": token_of(user)}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user, "namespace": NAMESPACE}}],
        }
        return json.dumps({"apiVersion": "v1", "kind": "Config", **document})

    def post(self, path, body):
        reply = self.http.post(path, json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def patch(self, path, change):
        headers = {"Content-Type": "application/merge-patch+json"}
        reply = self.http.patch(path, content=json.dumps(change), headers=headers)
        assert reply.is_success or reply.status_code == 404, reply.text

    def items(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()["items"]

    def add_node(self, name, labels=None, taints=(), resources=None):
        size = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "500Gi", "pods": "110"} | (resources or {})
        status = {
            "capacity": size,
            "allocatable": size,
            "conditions": READY,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.logs.server_port}},
        }
        metadata = {"name": name, "labels": labels or {}}
        self.post("/api/v1/nodes", {"metadata": metadata, "spec": {"taints": list(taints)}, "status": status})

    def add_pod(self, name, limits, namespace="default", **spec):
        containers = [{"name": "work", "image": "work", "resources": {"limits": limits}}]
        body = {"metadata": {"name": name}, "spec": {"containers": containers} | spec}
        return self.post(f"/api/v1/namespaces/{namespace}/pods", body)

    def bound_pod(self):
        return until(lambda: next((pod for pod in self.items(PODS) if pod["spec"].get("nodeName")), None))

    def set_status(self, pod, **status):
        self.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": status})

    def set_container(self, pod, phase, **state):
        status = {"name": "machine", "image": "x", "imageID": "", "ready": False, "restartCount": 0, "state": state}
        self.set_status(pod, phase=phase, containerStatuses=[status])

    def play_kubelet(self):
        """Binds new claims, starts pods that have a node, and ends those that are being deleted."""
        for claim in self.items(CLAIMS):
            if claim["status"]["phase"] == "Pending":
                self._provision(claim)
        for pod in self.items(PODS):
            if "deletionTimestamp" in pod["metadata"]:
                path = f"{PODS}/{pod['metadata']['name']}"
                self.set_status(pod, phase="Failed")
                if not self.items(JOBS):  # the Job controller would do this too, a second later
                    self.patch(path, {"metadata": {"finalizers": None}})
                self.http.delete(path, params={"gracePeriodSeconds": 0})
            elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                self.set_status(pod, phase="Running", conditions=READY)

    def _provision(self, claim):
        about, spec = claim["metadata"], claim["spec"]
        volume = {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "hostPath": {"path": "/volumes"},
        }
        self.http.post("/api/v1/persistentvolumes", json={"metadata": {"name": about["uid"]}, "spec": volume})
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        self.patch(f"{CLAIMS}/{about['name']}", {"metadata": bound, "spec": {"volumeName": about["uid"]}})
        self.patch(f"{CLAIMS}/{about['name']}/status", {"status": {"phase": "Bound"}})

    def objects(self):
        return {(path, it["metadata"]["name"]) for path in (JOBS, PODS, *OTHER_PATHS) for it in self.items(path)}

    def empty(self):
        self.logs.text = None
        self.patch(f"/api/v1/namespaces/{NAMESPACE}", {"metadata": {"labels": None}})
        rules = (f"/api/v1/namespaces/{NAMESPACE}/{kind}" for kind in ("resourcequotas", "limitranges"))
        others = (*rules, "/api/v1/namespaces/default/pods", "/api/v1/nodes")
        for path in (JOBS, PODS, *OTHER_PATHS, *others):
            self.http.delete(path, params={"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        until(lambda: self.play_kubelet() or not self.objects())


def _self_signed(user, pem):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string(f"CN={user}"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    return builder.sign(key, hashes.SHA256()).public_bytes(pem[0]), key.private_bytes(*pem)


_started_once = functools.cache(Cluster)


@pytest.fixture
def cluster():
    """With no nodes and no machines."""
    cluster = _started_once()
    cluster.empty()
    return cluster
