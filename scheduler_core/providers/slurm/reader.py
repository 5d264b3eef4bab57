"""Runs scontrol on the login node, and says what is wrong when that fails."""

import re
from dataclasses import replace
from typing import NamedTuple

from scheduler_core.formats.slurm.cluster import open_partitions, read_cluster
from scheduler_core.formats.slurm.use import NO_USER
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory
from scheduler_core.placement.fleet.units import counted
from scheduler_core.providers.host.commands import NOT_INSTALLED, CommandTimeout, Unreachable, last_line
from scheduler_core.providers.protocol import Finding, ProviderError, Site
from scheduler_core.providers.slurm.config import SlurmConfig
from scheduler_core.providers.ssh.commands import RemoteRun
from scheduler_core.providers.ssh.fleet import route_to

READING_SECONDS = 100  # so that it ends before the last reading is stale
CHECKING_SECONDS = 22  # after first contact, and within the 30 seconds of a check
JOBS_PART = 0.4  # of that time. The nodes matter more
LISTING_LIMIT_MIB = 64  # about 70,000 nodes
# Its arguments are the path of slurm.conf or nothing, an awk program that filters, and scontrol with its words.
# A pipe loses the exit code, so that comes last among the errors.
SCRIPT = """
[ -z "$1" ] || export SLURM_CONF="$1"
export SLURM_TIME_FORMAT=%s TZ=UTC0 SLURM_BITSTR_LEN=0
unset SCONTROL_ALL SCONTROL_FEDERATION SCONTROL_JSON SCONTROL_YAML SLURM_JSON SLURM_YAML
filter=$2; shift 2
{ "$@"; echo "exit $?" >&2; } | awk "$filter"
"""
ALL_LINES = "1"
# A long queue is most of the listing, and stays on the login node.
LINES_OF_STARTED_JOBS = r"""
/^JobId=/ { head = $0; started = 0 }
/^   UserId=/ { user = $0 }
/^   JobState=/ && (started = $1 != "JobState=PENDING") { print head "\n" user "\n" $0 }
started && /^   (RunTime|StartTime|  Nodes)=/
"""
# What scontrol says, what that means, and the fix.
_CAUSES = (
    (
        r"Unable to contact slurm controller|connect failure",
        "cannot reach Slurm's controller",
        "See whether slurmctld runs, with “scontrol ping” there.",
    ),
    (r"timed out", "gets no answer from Slurm's controller in time", "It may be overloaded or stuck. Try again later."),
    (
        r"munge|authentication|credential|Zero Bytes",
        "is not accepted by Slurm's controller",
        "See whether munge runs there, and whether its key, the clock and Slurm's version are the cluster's.",
    ),
    (
        r"configuration (source|file)|slurm\.conf",
        "finds no configuration for Slurm",
        "Under More settings, give the path that “echo $SLURM_CONF” prints there.",
    ),
    (
        r"permission denied|No nodes in the system",
        "is refused a listing by Slurm",
        "Use a login that may submit jobs. Where PrivateData has nodes or partitions, it must be a Slurm operator.",
    ),
)


class _Trouble(ProviderError):
    def __init__(self, text: str, fix: str = "") -> None:
        super().__init__(f"{text} {fix}".strip())
        self.text, self.fix = text, fix


class _Reading(NamedTuple):
    inventory: Inventory
    has_jobs: bool  # their listing could be read


class SlurmReader:
    def __init__(self, config: SlurmConfig, site: Site) -> None:
        self._config, self._site = config, site
        [self._host] = config.listed_hosts

    def read(self) -> Inventory:
        return self._read(READING_SECONDS).inventory

    def check(self) -> list[Finding]:
        try:
            inventory, has_jobs = self._read(CHECKING_SECONDS)
        except Unreachable as error:
            return [Finding("bad", str(error))]
        except _Trouble as trouble:
            return [Finding("bad", trouble.text, trouble.fix)]
        nodes, login = inventory.nodes, self._host.login
        jobs = {work.name for node in nodes for work in node.workloads if work.owner != NO_USER}
        sizes = f"{counted(len(nodes), 'node')} with {counted(sum(len(node.gpus) for node in nodes), 'GPU')}"
        findings = [Finding("good", f"{self._host.name} lets {login} log in, and Slurm lists {sizes}.")]
        if jobs:
            findings.append(Finding("good", f"It shows who runs {counted(len(jobs), 'job')}, and until when."))
        if has_jobs and (busy := sum(any(work.owner == NO_USER for work in node.workloads) for node in nodes)):
            text = f"{login} is not shown some jobs on {counted(busy, 'node')}. They count, with no user or end time."
            fix = "With PrivateData=jobs, only a Slurm operator sees them. Otherwise they have just begun or ended."
            findings.append(Finding("warn", text, fix))
        return findings + [Finding("warn", text) for text in inventory.warnings]

    def _read(self, seconds: float) -> _Reading:
        """The nodes come last, since they say what is free."""
        run = RemoteRun(route_to(self._host, self._config, self._site.pins), seconds, LISTING_LIMIT_MIB * 2**20)
        partitions, jobs, warnings = open_partitions(self._show(run, "--oneliner show partitions")), None, []
        try:
            jobs = self._show(run, "--all --details show jobs", LINES_OF_STARTED_JOBS, seconds * JOBS_PART)
        except _Trouble as trouble:
            warnings.append(f"The jobs could not be listed, so no user or end time is shown. {trouble.text}")
        listing = self._show(run, "--details show nodes")
        try:
            inventory = read_cluster(listing, jobs or "", partitions)
        except InvalidInput:
            raise self._trouble(listing) from None
        return _Reading(replace(inventory, warnings=[*warnings, *inventory.warnings]), jobs is not None)

    def _show(self, run: RemoteRun, words: str, lines: str = ALL_LINES, seconds: float | None = None) -> str:
        config, name = self._config, self._host.name
        try:
            arguments = config.slurm_conf, lines, config.scontrol, *words.split()
            result = run(["/bin/sh", "-c", SCRIPT, "sh", *arguments], seconds=seconds)
        except CommandTimeout:
            raise _Trouble(
                f"On {name}, “scontrol {words}” took too long, or printed over {LISTING_LIMIT_MIB} MiB.",
                f"Try “scontrol ping” there. A test waits {CHECKING_SECONDS} seconds, and a reading {READING_SECONDS}.",
            ) from None
        if result.code:
            raise _Trouble(f"awk fails on {name}: {result.cause}.")
        errors, _, code = result.errors.rstrip().rpartition("exit ")
        if code == str(NOT_INSTALLED) and "not found" in errors.lower():
            fix = "Under More settings, give the path that “which scontrol” prints there."
            raise _Trouble(f"{name} lets {self._host.login} log in, but does not find {config.scontrol}.", fix)
        if code != "0":
            raise self._trouble(f"{result.output[-1000:]}\n{errors}")
        return result.output

    def _trouble(self, printed: str) -> _Trouble:
        who, said = f"{self._host.login} on {self._host.name}", last_line(printed) or "nothing"
        for pattern, cause, fix in _CAUSES:
            if re.search(pattern, printed[-4000:], re.IGNORECASE):
                return _Trouble(f"{who} {cause}. scontrol says: {said}.", fix)
        return _Trouble(f"{who} gets no listing. scontrol says: {said}.")
