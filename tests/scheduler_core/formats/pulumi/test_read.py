import textwrap

import pytest

from scheduler_core.formats.pulumi.read import Ambiguous, read
from scheduler_core.formats.pulumi.text import MAX_BYTES, without_private_keys
from scheduler_core.model.errors import InvalidInput

PROGRAM = """
name: lab
runtime: yaml
config:
  lab:size: {type: string, default: m}
  team: vision
  zone: {type: string}
  subnet: {default: hidden-1, secret: true}
variables:
  tags: {team: "${team}", version: 1.10, nightly: true, ratio: 0.5}
  clouds: [aws, gcp]
resources:
  bucket:
    type: aws:s3:Bucket
  box:
    type: iterative:index/machine:Machine
    options: {protect: true}
    properties:
      cloud: ${clouds[0]}
      name: ${team}-${tags["ratio"]}
      instanceType: ${size}
      instanceHddSize: 50
      spot: true
      spotPrice: -1
      metadata: ${tags}
      region: ${zone}
      awsSubnetId: ${subnet}
      awsSecurityGroup: {fn::secret: hidden-2}
      image: {fn::readFile: image.txt}
      machineId: ${bucket.id}
      instanceGpus: t4
      sshPrivate: hidden-3
      timeouts: {create: 1h30m}
      startupScript: |
        #!/bin/sh
        echo $${HOME}
"""


def left_out(text):
    return dict(read(text).left_out)


def test_a_program_gives_what_its_text_settles():
    assert read(PROGRAM).request == {
        "resources": {"disk_gib": 50},
        "scheduling": {"provisioning_model": "SPOT"},
        "machine": {
            "cloud": "aws",
            "name": "vision-0.5",
            "instance_type": "m",
            "metadata": {"team": "vision", "version": "1.10", "nightly": "true", "ratio": "0.5"},
            "timeouts": {"create": 5400},
            "startup_script": "#!/bin/sh\necho ${HOME}\n",
        },
    }


def test_everything_else_is_named_with_its_reason_and_no_secret_is_repeated():
    reasons = {
        "bucket": "aws:s3:Bucket",
        "box.options": "Only a resource's properties",
        "box.region": "has no default",
        "box.awsSubnetId": "secret",
        "box.awsSecurityGroup": "secret",
        "box.image": "fn::readFile",
        "box.machineId": "once Pulumi runs",
        "box.instanceGpus": "Did you mean instance_gpu?",
        "box.sshPrivate": "private key",
    }
    found = left_out(PROGRAM)
    assert found.keys() == reasons.keys()
    assert all(words in found[place] for place, words in reasons.items())
    assert "hidden" not in repr(read(PROGRAM))


@pytest.mark.parametrize(
    "text",
    [
        "farm_ids: [1]\ncountry: NO\ngpu_device_id: 1e04",
        "\ufeff---\r\n  farmIds:\r\n  - 1\r\n\r\n  Country: NO\r\n  GpuDeviceId: 1e04 # a 2080 Ti\r\n---\r\n",
        '{\n\t"farmIds": 1,\n\t"country": "NO",\n\t"gpuDeviceId": "1e04"\n}',
        "properties: {farm_ids: [1], country: NO, gpu_device_id: 1e04}",
        "type: threefold:index:Scheduler\nproperties: {farm_ids: [1], country: NO, gpu_device_id: 1e04}",
        "s:\n  type: threefold:Scheduler\n  properties: {<<: {farm_ids: [1], country: BE}, country: NO, "
        "gpu_device_id: 1e04}",
        "```yaml\nfarm_ids: [1]\ncountry: NO\ngpu_device_id: 1e04\n```\n",
        "filters: {farmIds: [1], country: NO, gpu_device_id: 1e04}",
    ],
)
def test_every_way_to_write_it_gives_the_same_request(text):
    imported = read(text)
    assert imported.request == {"filters": {"farm_ids": [1], "country": "NO", "gpu_device_id": "1e04"}}
    assert imported.left_out == []


@pytest.mark.parametrize(
    "text",
    [
        "maxRunDuration: {seconds: 3600}",
        "scheduling: {maxRunDuration: {seconds: '3600', nanos: 0}}",
        "type: gcp:compute/instanceTemplate:InstanceTemplate\nproperties: {scheduling: {maxRunDuration: 3600}}",
        "type: google-native:compute/v1:InstanceTemplate\nproperties: {properties: {scheduling: {maxRunDuration: 1h}}}",
    ],
)
def test_scheduling_is_found_wherever_its_provider_keeps_it(text):
    assert read(text).request == {"scheduling": {"max_run_duration": 3600}}


def test_only_the_first_block_of_hints_is_read_and_a_bad_value_costs_only_itself():
    text = """
    flavorName: large
    schedulerHints:
      - {queries: [">=", "$free_ram_mb", 1024], group: nonsense, differentCells: [a]}
      - targetCell: b
    """
    assert read(text).request == {"hints": {"queries": [">=", "$free_ram_mb", 1024]}}
    places = {"flavorName", "schedulerHints.group", "schedulerHints.differentCells", "schedulerHints[1]"}
    assert left_out(text).keys() == places
    assert "Did you mean" not in left_out(text)["schedulerHints.differentCells"]


def test_a_shell_variable_that_pulumi_would_refuse_is_explained():
    assert "$${" in left_out("startupScript: echo ${HOME}")["startupScript"]
    assert "$$" in dict(read("startupScript: echo $$").warnings)


def test_a_setting_without_a_value_is_named_unless_an_export_asked_for_it():
    text = "config: {cloud: {type: string}}\n"
    text += "resources: {m: {type: 'iterative:Machine', properties: {cloud: '${cloud}'}}}"
    ours = f"{text}\nvariables: {{nodeyard: {{}}}}"
    assert "no default" in left_out(text)["m.cloud"]
    assert left_out(ours) == {}
    assert read(ours.replace("type: string", "default: aws")).request == {"machine": {"cloud": "aws"}}


def test_dead_defaults_are_named():
    imported = read("cloud: gcp\ninstanceType: m+k80\nkubernetesNodeSelector: {accelerator: infer, disk: ssd}")
    assert imported.request["machine"]["kubernetes_node_selector"] == {"disk": "ssd"}
    assert "infer" in imported.left_out[0].text
    told = " ".join(note.text for note in imported.warnings)
    assert all(words in told for words in ("retired the K80", "ubuntu-2004-lts", "us-west"))


def test_a_node_templates_plain_memory_is_megabytes():
    imported = read("name: pool\nnodeTypeFlexibility: {cpus: 96, memory: 638976}")
    assert imported.node_template["node_type_flexibility"] == {"cpus": "96", "memory": "638976MB", "local_ssd": None}


TWO = "a: {type: 'iterative:Machine', properties: {name: a}}\nb: {type: '%s', properties: {name: b}}"


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("name: a\nregion: us-east", ["iterative:Machine", "google-native:compute/v1:NodeTemplate"]),
        ("name: a\nspot: true\nmru: 4", ["threefold:Scheduler", "iterative:Machine"]),
        (TWO % "iterative:Machine", ["a", "b"]),
        (TWO % "gcp:compute:NodeTemplate", ["a", "b"]),
    ],
)
def test_text_with_two_readings_asks_which(text, choices):
    with pytest.raises(Ambiguous) as refusal:
        read(text)
    assert refusal.value.choices == choices
    first, second = (read(text, choice) for choice in choices)
    assert (first.request, first.node_template) != (second.request, second.node_template)


def test_resources_of_different_types_are_joined_and_it_says_so():
    imported = read(TWO.replace("name: b", "mru: 4") % "threefold:Scheduler")
    assert imported.request == {"machine": {"name": "a"}, "filters": {"mru": 4}}
    assert (imported.warnings[0], imported.choices) == (("a, b", "These are joined into one request."), ["a", "b"])


def with_variables(lines):
    resource = "resources: {m: {type: 'iterative:Machine', properties: {name: '${v0}'}}}"
    return f"{resource}\nvariables:\n{textwrap.indent(chr(10).join(lines), '  ')}"


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("- a", "not a map"),
        ("colour: red", "None of these properties"),
        ("runtime: yaml", "no resource"),
        ("a: [b\nc: d", "at line 2"),
        ("mru\xa0:\xa01\nsru: 2", "no-break"),
        ("city: New\xa0York\nfarm_ids:\n\t- 3", "not tabs"),
        ("mru: 1\nmru: 2", "given twice"),
        ('{"mru": 1, "mru": 2}', "given twice"),
        ("farm_ids: 1\nfarmIds: 2", "two spellings"),
        ("mru: 1\n---\nmru: 2", "several YAML documents"),
        ("mru: !!python/object/apply:os.getcwd []", "YAML tag"),
        ("[a]: b", "key must be text"),
        ('city: "\\ud800"', "no character"),
        ("a: &a [*a]", "names no anchor"),
        pytest.param("#" * (MAX_BYTES + 1), "limit of 1 MiB", id="large"),
        pytest.param("[" * 50_000, "nested more than 32", id="deep"),
        pytest.param('{"a":' * 100 + "1" + "}" * 100, "nested more than 32", id="deep JSON"),
        pytest.param(ALIASES, "20,000 values", id="aliases"),
        pytest.param(with_variables(["v0: ${v1}", "v1: ${v0}"]), "refers to itself", id="circle"),
        pytest.param(
            with_variables([*(f"v{n}: {f'${{v{n + 1}}}' * 9}" for n in range(12)), "v12: x"]), "20,000", id="variables"
        ),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, words):
    with pytest.raises(InvalidInput, match=words):
        read(text)


@pytest.mark.parametrize("line_end", ["\n  ", "\\n"])
def test_a_private_key_is_struck_from_the_text(line_end):
    key = line_end.join(["-----BEGIN RSA PRIVATE KEY-----", "AAAA+/==", "-----END RSA PRIVATE KEY-----"])
    assert without_private_keys(f"a: {key}\nb: c") == "a: private key removed\nb: c"


def test_threefolds_earlier_type_name_is_read():
    assert read("type: threefold:provider:Scheduler\nproperties: {mru: 8}").request == {"filters": {"mru": 8}}


def test_a_program_copied_from_a_page_reads_as_if_typed():
    typed = "type: threefold:Scheduler\nproperties:\n  city: New York\n  farmIds:\n    - 3\n"
    assert read(typed.replace(" ", "\xa0")).request == {"filters": {"city": "New York", "farm_ids": [3]}}


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ('resource "iterative_machine" "box" {\n  cloud = "aws"\n}', "Terraform"),
        ('# ours\nresource "iterative_machine" "box" {\n  image = "ubuntu:24.04"\n  name = "a: b"\n}', "Terraform"),
        ('cloud  = "aws"\nregion = "eu-west"', "Terraform"),
        ('{"resource": {"iterative_machine": {"box": {"cloud": "aws"}}}}', "Terraform"),
        ('import * as tf from "@pulumi/threefold";\nnew tf.Scheduler("s", {\n  mru: 8,\n});', "programming language"),
        ("import pulumi_threefold as tf\ntf.Scheduler('s', mru=8)", "programming language"),
    ],
)
def test_another_language_is_refused_by_name(text, language):
    with pytest.raises(InvalidInput, match=language):
        read(text)


def test_a_start_up_script_may_hold_terraform():
    script = 'resource "a" "b" {\n}\n'
    program = 'type: iterative:Machine\nproperties:\n  startupScript: |\n    resource "a" "b" {\n    }\n'
    assert read(program).request == {"machine": {"startup_script": script}}
