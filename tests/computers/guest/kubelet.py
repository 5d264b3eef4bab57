"""The control plane on loopback, with the guest as its one node: a real kubelet, containerd and kube-proxy."""

import json
import shutil

from tests.computers.guest.images import archive, machine_image
from tests.computers.guest.qemu import ADDRESS, Guest, disk_of
from tests.computers.team import slowly
from tests.rigs.kubernetes import Cluster, program, token_of
from tests.rigs.podman import busybox_layer

NODE, PAUSE_IMAGE = "localhost", "localhost/pause:1"  # the API server finds the kubelet by that name
KUBELET_PORT, NODE_PORTS = 10250, range(30000, 30004)
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"},
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "resolvConf": "",
    "clusterDNS": ["192.0.2.10"],
    "authentication": {"x509": {"clientCAFile": "/mnt/clients.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
}
JOIN = f"""
mount -L node /mnt && cd /mnt
mkdir -p /etc/cni/net.d && rm -f /etc/cni/net.d/* && cp pods.conf /etc/cni/net.d/ && cp config.toml /etc/containerd/
modprobe br_netfilter && sysctl -q net.ipv4.ip_forward=1
systemctl start containerd
for image in *.tar; do ctr -n k8s.io images import "$image"; done
systemd-run --unit kubelet /mnt/kubelet --config /mnt/kubelet.json --kubeconfig /mnt/kubelet.config \
    --hostname-override {NODE} --node-ip {ADDRESS}
systemd-run --unit kube-proxy /mnt/kube-proxy --kubeconfig /mnt/proxy.config --hostname-override {NODE} \
    --conntrack-max-per-core 0
"""


class ControlPlane(Cluster):
    more_controllers = ("endpointslice", "root-ca-cert-publisher", "persistentvolume-binder", "pv-protection")
    more_tokens = (
        f"{token_of('kubelet')},system:node:{NODE},kubelet,system:nodes",
        f"{token_of('proxy')},system:kube-proxy,proxy",
    )
    more_options = (
        "--authorization-mode=Node",
        "--kubelet-preferred-address-types=Hostname",
        "--kubelet-client-certificate=clients.crt",
        "--kubelet-client-key=clients.key",
        f"--service-node-port-range={NODE_PORTS[0]}-{NODE_PORTS[-1]}",
    )

    def guest(self, folder):
        (files := folder / "node").mkdir()
        port = self.http.base_url.port
        seen_from_it = {"server": f"https://10.0.2.100:{port}", "tls-server-name": "kubernetes"}
        texts = {f"{user}.config": self.kubeconfig(user, **seen_from_it) for user in ("kubelet", "proxy")}
        texts |= {"config.toml": CONTAINERD, "pods.conf": json.dumps(NETWORK), "kubelet.json": json.dumps(KUBELET)}
        for name, text in texts.items():
            (files / name).write_text(text)
        for path in (program("kubelet"), program("kube-proxy"), self.folder / "clients.crt"):
            shutil.copy(path, files)
        (files / "pause.tar").write_bytes(archive(PAUSE_IMAGE, busybox_layer(), command=["/bin/sleep", "1000000"]))
        (files / "machine.tar").write_bytes(machine_image(with_sshd=True))
        return Guest(folder, ports=[KUBELET_PORT, *NODE_PORTS], outward=[port], disks=[disk_of(files, "node")])

    def join(self, guest):
        def is_ready():
            conditions = [it for node in self.items("/api/v1/nodes") for it in node["status"]["conditions"]]
            return any((it["type"], it["status"]) == ("Ready", "True") for it in conditions)

        guest.run(JOIN)
        slowly(is_ready, "the node is ready")

    def add_volume(self, name, storage_class):
        spec = {
            "capacity": {"storage": "5Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage_class,
            "hostPath": {"path": f"/srv/{name}", "type": "DirectoryOrCreate"},
        }
        self.post("/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec})
