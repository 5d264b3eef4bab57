import textwrap
from base64 import b64encode

import pytest
from pydantic import ValidationError

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.kubernetes.config import KubernetesConfig

TOKEN = "s3cret.t0ken"
KUBECONFIG = f"""\
apiVersion: v1
clusters:
- cluster:
    server: https://192.0.2.1:6443/
  name: lab
contexts:
- context:
    cluster: lab
    namespace: vision
    user: ci
  name: lab
current-context: lab
users:
- name: other
  user:
    exec: {{command: sign-in}}
- name: ci
  user:
    token: {TOKEN}
"""


def config(kubeconfig=KUBECONFIG, **settings):
    return KubernetesConfig(kubeconfig=kubeconfig, **settings)


def refusal(*kubeconfig, **settings):
    with pytest.raises(ValidationError) as caught:
        config(*kubeconfig, **settings)
    assert TOKEN not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        KUBECONFIG,
        "\ufeff" + KUBECONFIG.replace("\n", "\r\n"),
        textwrap.indent(KUBECONFIG, "    "),
        KUBECONFIG.replace(" ", "\xa0"),
        KUBECONFIG.replace("current-context: lab\n", ""),
        KUBECONFIG.replace(TOKEN, "s3cret.\n      t0ken"),
        KUBECONFIG.removeprefix("apiVersion: v1\n"),
    ],
)
def test_a_kubeconfig_reads_the_same_however_it_was_pasted(text):
    read = config(text)
    assert (read.access.server, read.access.token, read.machines_namespace) == (
        "https://192.0.2.1:6443",
        TOKEN,
        "vision",
    )


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("exec: {command: sign-in}", "would run a program on this server. Make a service account"),
        ("auth-provider: {name: oidc}", "service-account-token"),
        ("tokenFile: token.txt", "names a file"),
        ("client-key: user.key", "--flatten"),
        ("as: ci", "acts as another user"),
        ("client-key-data: DATA+OMITTED", "kubectl has left out"),
        ("client-key-data: AAAA", "damaged or cut short"),
        ("broken: [", "not valid YAML or JSON at line"),
    ],
)
def test_a_kubeconfig_that_is_not_plain_data_is_refused_with_what_to_do(line, told):
    assert told in refusal(f"{KUBECONFIG}    {line}\n")


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("~/.kube/config", "not the text of a kubeconfig"),
        ("clusters: 3", "no current context"),
        ("[" * 5000, "not valid YAML"),
        (KUBECONFIG.replace("https", "http"), "must start with https://"),
        (KUBECONFIG.replace("    server", "    certificate-authority: ca.crt\n    server"), "names a file"),
        (KUBECONFIG.replace("token:", "password:"), "neither a token nor a certificate"),
    ],
)
def test_other_faults_of_a_kubeconfig_are_named(text, told):
    assert told in refusal(text)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"namespace": "../secrets"}, "not a name that Kubernetes allows"),
        ({"first_port": 31000}, "both first_port and last_port"),
        ({"tolerations": "a:Sometimes"}, "is not a taint"),
        ({"mounts": "My_Claim:/data"}, "not a name that Kubernetes allows"),
        ({"mounts": "/data:/.nodeyard"}, "own keys"),
        ({"mounts": "/homes/{user}:/root", "storage_class": "fast"}, "own volume"),
        ({"mounts": "/nfs:/all\n/nfs/{user}:/work"}, "machines can change it through /nfs"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, told):
    assert told in refusal(**settings)


def test_the_secrets_inside_a_kubeconfig_are_struck_too_and_never_shown():
    key = "-----BEGIN KEY-----\nthe0line0of0a0private0key\n-----END KEY-----\n"
    data = b64encode(key.encode()).decode()
    read = config(f"{KUBECONFIG}    client-certificate-data: {data}\n    client-key-data: {data}\n")
    assert {TOKEN, data, "the0line0of0a0private0key"} <= set(read.secret_texts())
    assert TOKEN not in f"{read!r} {read.access!r}"


def test_a_machines_home_is_the_cluster_the_namespace_and_whether_it_has_a_volume():
    others = [config(namespace="other"), config(storage_class="fast"), config(KUBECONFIG.replace(".1:", ".2:"))]
    assert config().home_of("n1") not in [other.home_of("n1") for other in others]
    assert config().home_of("n1") == config(KUBECONFIG.replace(TOKEN, "renewed"), namespace="vision").home_of("n1")


@pytest.mark.parametrize(
    ("name", "value"),
    [("metadata", {"cost centre": "7"}), ("instance_permission_set", "arn:aws:iam::1:role"), ("spot_price", 1)],
)
def test_what_a_cluster_cannot_take_is_refused_by_name(name, value):
    config().check_request(Request.model_validate({"machine": {"metadata": {"example.org/Cost_centre": "a b"}}}))
    with pytest.raises(InvalidInput) as caught:
        config().check_request(Request.model_validate({"machine": {name: value}}))
    assert caught.value.fields == (f"machine.{name}",)
