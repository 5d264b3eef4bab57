"""CPU time of the engine's main calls: `python -m tests.benchmarks.decision [NODE_COUNTS | --offers 200000]`.

Where Nova can be imported, its filter and weigher pass over as many hosts is timed in the same run.
"""

import argparse
import importlib.util
import itertools
import json
import random
import resource
import statistics
import sys
import time
import uuid
from dataclasses import replace

from scheduler_core.model.node import Gpu, Node, OfferFacts, Workload
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import SourceInfo, Traits
from scheduler_core.placement import explain
from scheduler_core.placement.fleet import recent_nodes
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.placement.schedule import Scope, count_matches, demand_after, plan, schedule
from scheduler_core.placement.suggest import suggest
from scheduler_core.reports import totals
from scheduler_core.reports.browse import browse, facets
from scheduler_core.reports.gpu_prices import lowest_gpu_prices
from scheduler_core.reports.node_filter import NodeFilter

QUERY = ["and", [">=", "$free_ram_mb", 65536], [">=", "$free_disk_mb", 204800], ["<", "$num_instances", 30]]
NOVA_HOSTS = 10_000
OWN_HOSTS = 1_000
ROUNDS = 7
DESCRIBED, DESCRIBED_AFRESH = "decision, then describing its 50 matches", "the same, with none described before"


def median_ms(call, times=21):
    def once():
        began = time.process_time()
        call()
        return 1000 * (time.process_time() - began)

    once()
    return statistics.median(once() for _ in range(times))


def entries(count):
    dice = random.Random(count)
    cards = [(Gpu(model),) * 8 for model in ("H100", "A100", "L40S", "T4")]
    for number in range(count):
        held = dice.randrange(128), dice.randrange(1024), dice.randrange(4000), dice.randrange(9)
        node = Node(
            *(f"n{number}", 128, 1024, 4000, dice.choice(cards)),
            country=dice.choice(["Belgium", "France", "Japan"]),
            labels={"rack": f"r{number % 200}"},
            workloads=(Workload(str(uuid.UUID(int=number, version=4)), "", "", *held),),
        )
        yield Entry(number, "fleet", number, node)


def loaded(count):
    fleet = Fleet()
    fleet.set_sources([SourceInfo("fleet", traits=Traits(launches=True, shares_gpus=True), allow_launch=True)])
    fleet.put(entries(count))
    for resources in ({"gpus": 0.47}, {"gpus": 2, "gpu_models": ["H100"]}, {"gpus": 1, "gpu_models": ["T4", "L40S"]}):
        fleet.demand = demand_after(fleet.demand, Request(resources={"cpus": 8, "memory_gib": 32, **resources}), 100)
    return fleet


def calls(fleet):
    """Each decision has a shape never seen before, and follows a change to one node."""
    turns = itertools.count()

    def decide(resources, **parts):
        turn = next(turns)
        claim = Workload(f"claim-{turn}", cpus=1, gpus=(turn % 900 + 1) / 1000, cards=(7,))
        fleet.put([replace(fleet.entry(turn % len(fleet)), claims=(claim,))])
        return schedule(fleet, Request(resources={"cpus": 4, "memory_gib": 8 + turn / 8, **resources}, **parts))

    def search():
        return decide({"gpus": 2, "gpu_models": ["H100", "A100"]}, hints={"queries": QUERY})

    def described():
        """All that the API reads of a match."""
        return [(it.view, it.why, it.launchable, it.evicts, it.instance_type) for it in search().matches]

    def page():
        wanted = NodeFilter(q=f"n{next(turns) % 99 + 1}")
        return browse(fleet, wanted), facets(fleet, wanted), totals.totals(fleet, wanted)

    charts = totals.gpus_by_model, totals.fits_by_model, totals.capacity_by_source
    small = Request(resources={"cpus": 4, "memory_gib": 16, "gpus": 1})
    nothing = Request(resources={"cpus": 200, "gpus": 8, "gpu_models": ["H100"]}, filters={"country": "Belgium"})
    return {
        "decision": search,
        DESCRIBED: described,
        DESCRIBED_AFRESH: lambda: (recent_nodes.forget(), described()),
        "decision that nearly every node passes": lambda: decide({}),
        "decision for a share of a card": lambda: decide({"gpus": 0.25}),
        "plan for 1 machine": lambda: plan(fleet, small, 1),
        "plan for 1,000 machines": lambda: plan(fleet, small, 1000),
        "suggestions": lambda: suggest(fleet, nothing, explain.ANYWHERE, lambda _: count_matches(fleet, small)),
        "verdict, drop-outs and near misses": lambda: [
            call(fleet, nothing) for call in (explain.verdict, explain.narrowing, explain.near_misses)
        ],
        "nodes page with a new search": page,
        "nodes page, unfiltered": lambda: (browse(fleet), facets(fleet), totals.totals(fleet)),
        "three charts": lambda: [chart(fleet) for chart in charts],
        "history snapshot": lambda: totals.allocation(fleet),
    }


def offers(count):
    """Price-list rows of 9 providers in 100 zones. One in 50 is an account's, and one in 8 has GPUs."""
    dice = random.Random(count)
    cards = [(Gpu(model),) * gpus for model in ("H100", "A100", "L40S", "T4") for gpus in (1, 2, 4, 8)]
    for number in range(count):
        kind, zone = divmod(number, 100)
        name, region, cpus = f"type-{kind}", f"region-{zone // 4}{'abcd'[zone % 4]}", 2 ** (kind % 8)
        gpus = cards[kind // 8 % len(cards)] if kind % 8 == kind // 8 % 8 else ()
        price = round((0.05 * cpus + 2 * len(gpus)) * dice.uniform(1, 1.5), 4)
        facts = OfferFacts(f"provider-{kind % 9}", spot_usd_per_hour=price / 3)
        listed = {"kind": "offer", "region": region, "instance_type": name, "usd_per_hour": price, "offer": facts}
        node = Node(f"{name} {region}", cpus, 4 * cpus, gpus=gpus, **listed)
        yield Entry(OWN_HOSTS + number, "list" if number % 50 else "account", number, node)


def with_offers(count):
    fleet = loaded(OWN_HOSTS)
    account = SourceInfo("account", "aws", Traits(launches=True, paid=True), allow_launch=True)
    fleet.set_sources([*fleet.sources.values(), account, SourceInfo("list", "prices")])
    fleet.put(offers(count))
    return fleet


def offer_calls(fleet):
    turns = itertools.count()

    def search(resources, **parts):
        return schedule(fleet, Request(resources={"memory_gib": 2 + next(turns) / 64, **resources}, **parts))

    listed = {"sources": ["list"]}
    spot = {"scheduling": {"provisioning_model": "SPOT"}, "policy": "cheapest"}
    on_account = Request(resources={"gpus": 1}, filters={"sources": ["account"]})
    common = calls(fleet)
    return {
        "search that own hosts answer": lambda: search({"gpus": 1}),
        "search of the list for 8 H100s": lambda: search({"gpus": 8, "gpu_models": ["H100"]}, filters=listed),
        "search that nearly every offer passes": lambda: search({}, filters=listed),
        "cheapest spot GPU in a region": lambda: search({"gpus": 1}, machine={"region": "region-7"}, **spot),
        "plan for 1 machine on the account": lambda: plan(fleet, on_account, 1, Scope(launch_only=True)),
        **{name: common[name] for name in ("suggestions", "nodes page with a new search", "nodes page, unfiltered")},
        "chart of prices": lambda: lowest_gpu_prices(fleet, NodeFilter()),
    }


def print_figures(heading, counts, load, calls_on):
    figures = {"loading": []}
    for count in counts:
        began = time.process_time()
        fleet = load(count)
        figures["loading"].append(1000 * (time.process_time() - began))
        for name, call in calls_on(fleet).items():
            figures.setdefault(name, []).append(median_ms(call))
    print(f"{heading:42}", *(f"{count:>9,}" for count in counts))
    for name, row in figures.items():
        print(f"{name:42}", *(f"{ms:9.2f}" for ms in row))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"Peak memory: {peak_mib:.0f} MiB")


def nova_hosts(count):
    from nova.scheduler import host_manager
    from oslo_utils import timeutils

    dice, now = random.Random(count), timeutils.utcnow()
    for number in range(count):
        host = host_manager.HostState(f"n{number}", f"n{number}", None)
        host.vcpus_total, host.total_usable_ram_mb, host.total_usable_disk_gb = 128, 1024 * 1024, 4000
        host.vcpus_used, host.num_instances, host.cpu_allocation_ratio = dice.randrange(128), 1, 1.0
        host.free_ram_mb, host.free_disk_mb = dice.randrange(1024) * 1024, dice.randrange(4000) * 1024
        host.hypervisor_type, host.hypervisor_version = "QEMU", 8002000
        host.supported_instances = [["x86_64", "kvm", "hvm"]]
        alive = {"disabled": False, "forced_down": False, "last_seen_up": now, "created_at": now, "host": host.host}
        host.service = host_manager.ReadOnlyDict(alive)
        yield host


def nova_pass(count):
    """Nova's default filters and JsonFilter with the same query, then its RAM, CPU and disk weighers, in memory."""
    import nova.conf
    from nova import objects

    objects.register_all()
    from nova.scheduler import filters, weights

    nova.conf.CONF([], default_config_files=[])
    nova.conf.CONF.set_override("service_down_time", 86400)
    names = [*nova.conf.CONF.filter_scheduler.enabled_filters, "JsonFilter"]
    by_name = {kind.__name__: kind for kind in [*filters.all_filters(), *weights.all_weighers()]}
    chosen = [by_name[name]() for name in names]
    weighers = [by_name[name]() for name in ("RAMWeigher", "CPUWeigher", "DiskWeigher")]
    spec = objects.RequestSpec(
        instance_uuid=str(uuid.uuid4()),
        instance_group=None,
        scheduler_hints={"query": [json.dumps(QUERY)]},
        flavor=objects.Flavor(vcpus=4, memory_mb=8192, root_gb=0, ephemeral_gb=0, extra_specs={}),
        image=objects.ImageMeta(properties=objects.ImageMetaProps()),
    )
    hosts, filtering, weighing = list(nova_hosts(count)), filters.HostFilterHandler(), weights.HostWeightHandler()
    return lambda: weighing.get_weighed_objects(weighers, filtering.get_filtered_objects(chosen, hosts, spec), spec)


def print_against_nova():
    """In turns, since the host's speed changes from one second to the next."""
    theirs, names, rounds = nova_pass(NOVA_HOSTS), ("decision", DESCRIBED, DESCRIBED_AFRESH), []
    for _ in range(ROUNDS):
        ours = calls(loaded(NOVA_HOSTS))
        rounds.append((median_ms(theirs, 1), *(median_ms(ours[name]) for name in names)))
    passes, *columns = zip(*rounds, strict=True)
    print(f"Nova's pass over {NOVA_HOSTS:,} hosts: {statistics.median(passes):.0f} ms. Times ours, in {ROUNDS} rounds:")
    for name, column in zip(names, columns, strict=True):
        ratios = [nova / own for nova, own in zip(passes, column, strict=True)]
        print(f"{name:42} median {statistics.median(ratios):4.0f}, from {min(ratios):.0f} to {max(ratios):.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1_000, NOVA_HOSTS, 100_000])
    parser.add_argument("--offers", type=int, metavar="COUNT", help=f"time offers beside {OWN_HOSTS:,} hosts instead")
    given = parser.parse_args()
    if given.offers:
        print_figures("Median CPU ms, by number of offers", [given.offers], with_offers, offer_calls)
        return
    print_figures("Median CPU ms, by number of nodes", given.counts, loaded, calls)
    if importlib.util.find_spec("nova"):
        print_against_nova()
    else:
        print("Nova was not timed: that needs the nova package.")


if __name__ == "__main__":
    main()
