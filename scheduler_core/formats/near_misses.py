"""Text that people take for something that we read. Asked only once reading has failed, to name the cause."""

import re

from scheduler_core.formats.kubernetes.kubectl import COMMAND
from scheduler_core.model.errors import InvalidInput

TERRAFORM = re.compile(
    r'^[ \t]*+(?:(?:resource|data|provider|module|variable)(?:[ \t]++"?[\w-]++"?){1,2}|terraform|locals)[ \t]*+\{'
    r'|"terraform_version"|"resource"\s*+:\s*+[\[{]'  # its state, and its JSON syntax
    r"|\A(?>(?:\s*+#.*+)*)\s*+\w++[ \t]++=[ \t]",  # the arguments alone, or a .tfvars file
    re.MULTILINE,
)
_NODE_LISTINGS = (
    (r"^\s?apiVersion:|^\s?NAME +STATUS +ROLES", f"kubectl's table or YAML. Save the output of {COMMAND} instead"),
    (
        r"\b(?:NODELIST|HOSTNAMES|NODE_ADDR)\b|\bPARTITION\W+(?:AVAIL|NODES|CPUS|GRES)\b",
        "sinfo's table. Save the output of scontrol show nodes instead",
    ),
    (
        r"NVIDIA-SMI \d|<nvidia_smi_log>|^GPU 0: |memory\.total \[MiB\]|ROCm System Management",
        "a GPU tool's report, which describes no node. Add that computer as an ssh source instead",
    ),
    (TERRAFORM.pattern, "Terraform, which is not read. List the nodes in a table instead"),
)
_HEAD_BYTES = 4096


def refuse_other_listing(data: bytes) -> None:
    head = data[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    for pattern, what in _NODE_LISTINGS:
        if re.search(pattern, head, re.MULTILINE):
            raise InvalidInput(f"This is {what}.")
