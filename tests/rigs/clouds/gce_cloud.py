"""The behaviour of the Compute Engine stand-in: our own reading of Google's documentation, never compared with Google.

A method of the API, such as instances.insert, is served by `instances_insert`, or else by its last word.
"""

import itertools
import re
from collections import Counter
from datetime import UTC, datetime

from tests.rigs.clouds import gce_catalogue as sold
from tests.rigs.clouds.gce_judge import instance_faults

PROJECT = "research-1"
GOOGLE = "https://www.googleapis.com/compute/v1/"
HOME = f"{GOOGLE}projects/{PROJECT}/"
PAGE_ITEMS = 10


class ApiError(Exception):
    def __init__(self, status, reason, message):
        self.status, self.reason, self.message = status, reason, message


def now():
    return datetime.now(UTC).isoformat()


def _matches(item, rule):
    if not rule:
        return True
    field, operator, wanted = re.fullmatch(r'([\w.-]+) (=|eq) "(.*)"', rule).groups()
    for name in field.split("."):
        item = (item or {}).get(name)
    return item == wanted if operator == "=" else bool(re.fullmatch(wanted, item))


def _page(items, query):
    items = [item for item in items if _matches(item, query.get("filter"))]
    start = int(query.get("pageToken", 0))
    end = start + min(PAGE_ITEMS, int(query.get("maxResults", 500)))
    return ({"items": items[start:end]} if items else {}) | ({"nextPageToken": str(end)} if items[end:] else {})


class Cloud:
    def __init__(self):
        self.things, self.nodes, self.disks, self.console = {}, {}, set(), ""
        self.pending, self.numbers = [], itertools.count(1)
        self.failing = {}  # by verb, or by verb and zone: the (status, code, message) that its operation ends with
        self.hidden_looks = 0  # for so many looks, an instance is not to be seen
        self.inserted = []  # the zone, request id and body of each instance that was asked for
        self.put("global/networks/default", autoCreateSubnetworks=True)
        for zone in sold.ZONES:
            self.put(f"zones/{zone}", status="UP", region=f"{HOME}regions/{zone[:-2]}")
            self.put(f"regions/{zone[:-2]}", quotas=[{"metric": "NVIDIA_T4_GPUS", "limit": 4, "usage": 1}])
            kinds = {"machineTypes": sold.MACHINE_TYPES, "acceleratorTypes": sold.ACCELERATOR_TYPES}
            for collection, items in (kinds | {"nodeTypes": sold.NODE_TYPES}).items():
                for item in items:
                    self.put(f"zones/{zone}/{collection}/{item['name']}", **item)
        self.images = dict(sold.IMAGES)
        self.project_quotas = [{"metric": "CPUS_ALL_REGIONS", "limit": 32, "usage": 0}]

    def put(self, path, **fields):
        scope, area = path.split("/")[:2]
        place = {scope[:-1]: f"{HOME}{scope}/{area}"} if path.count("/") > 1 and scope != "global" else {}
        self.things[path] = {**fields, **place, "name": path.rpartition("/")[2], "selfLink": HOME + path}
        return self.things[path]

    def all(self, collection):
        return {path: thing for path, thing in self.things.items() if path.split("/")[-2] == collection}

    def get(self, path, query=None, body=None):
        if path not in self.things:
            raise ApiError(404, "notFound", f"The resource 'projects/{PROJECT}/{path}' was not found")
        return self.things[path]

    def list(self, path, query, body):
        return _page([thing for at, thing in self.things.items() if at.rpartition("/")[0] == path], query)

    def aggregatedList(self, path, query, body):
        collection = path.removeprefix("aggregated/")
        page = _page(self.all(collection).values(), query)
        scopes = {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for item in page.get("items", ()):
            scope = (item.get("zone") or item["region"]).removeprefix(HOME)
            scopes.setdefault(scope, {collection: []})[collection].append(item)
        return page | {"items": scopes}

    def projects_get(self, path, query, body):
        return {"name": PROJECT, "quotas": self.project_quotas}

    def sell(self, *machine_types):
        for one in machine_types:
            self.put(f"zones/{sold.ZONES[0]}/machineTypes/{one['name']}", **one)

    def images_getFromFamily(self, path, query, body):
        _, project, _, _, _, family = path.split("/")
        if not (size := self.images.get(f"{project}/{family}")):
            self.get(path)
        link = f"{GOOGLE}projects/{project}/global/images/{family}-v1"
        return {"name": f"{family}-v1", "selfLink": link, "diskSizeGb": str(size), "architecture": "X86_64"}

    def begin(self, verb, target, query, effect=lambda: None, undo=lambda: None):
        scope = "global" if target.startswith("global") else "/".join(target.split("/")[:2])
        operation = self.put(f"{scope}/operations/operation-{next(self.numbers)}", status="RUNNING", insertTime=now())
        operation |= {"operationType": verb, "targetLink": HOME + target}
        if "requestId" in query:
            operation["clientOperationId"] = query["requestId"]
        failure = self.failing.get((verb, scope.rpartition("/")[2])) or self.failing.get(verb)
        self.pending.append((operation, failure, undo if failure else effect))
        return operation

    def tick(self):
        pending, self.pending = self.pending, []
        for operation, failure, effect in pending:
            try:
                effect()
            except ApiError as error:
                failure = error.status, error.reason, error.message
            operation |= {"status": "DONE", "endTime": now()}
            if failure:
                errors = [{"code": failure[1], "message": failure[2]}]
                operation |= {"httpErrorStatusCode": failure[0], "error": {"errors": errors}}

    def _make(self, path, query, body, effect=lambda thing: None, **fields):
        target = f"{path}/{body['name']}"
        if target in self.things:
            raise ApiError(409, "alreadyExists", f"The resource '{target}' already exists")
        thing = self.put(target, **body | fields)
        return self.begin("insert", target, query, lambda: effect(thing), lambda: self.things.pop(target))

    def firewalls_insert(self, path, query, body):
        self.get(body["network"])
        return self._make(path, query, body)

    def instances_get(self, path, query, body):
        if self.hidden_looks and path in self.things:
            self.hidden_looks -= 1
            return self.get(f"{path}/hidden")
        return self.get(path)

    def machine_type(self, path):
        custom = re.fullmatch(r".*/(.*custom-(\d+)-(\d+).*)", path)
        return (
            {"name": custom[1], "guestCpus": int(custom[2]), "memoryMb": int(custom[3])} if custom else self.get(path)
        )

    def instances_insert(self, path, query, body):
        kind, zone = self.machine_type(body["machineType"]), path.split("/")[1]
        assert not (faults := instance_faults(body, kind)), faults
        self.inserted.append((zone, query.get("requestId"), body))
        cards = [
            {"acceleratorType": one["guestAcceleratorType"], "acceleratorCount": one["guestAcceleratorCount"]}
            for one in kind.get("accelerators", ())
        ]
        interface = {"networkIP": "198.51.100.2"}
        if "accessConfigs" in body["networkInterfaces"][0]:
            interface["accessConfigs"] = [{"natIP": "192.0.2.10"}]

        def boot(instance):
            if instance["scheduling"].get("nodeAffinities"):
                self._seat(instance, kind)
            self.disks.add(instance["selfLink"])
            instance |= {"status": "RUNNING", "lastStartTimestamp": now()}

        disks = body["disks"] + [{"type": "SCRATCH"}] * ("bundledLocalSsds" in kind)
        made = {"status": "PROVISIONING", "creationTimestamp": now(), "networkInterfaces": [interface], "disks": disks}
        made["metadata"] = body.get("metadata", {}) | {"fingerprint": "AAAA"}
        return self._make(path, query, body, boot, **made, **({"guestAccelerators": cards} if cards else {}))

    def _seat(self, instance, kind):
        [rule] = instance["scheduling"]["nodeAffinities"]
        for node in itertools.chain(*self.nodes.values()):
            if node["name"] in rule["values"] and node["nodeType"].split("-")[0] == kind["name"].split("-")[0]:
                used = {name: kind[name] for name in ("guestCpus", "memoryMb")}
                used["minNodeCpus"] = instance["scheduling"].get("minNodeCpus", kind["guestCpus"])
                node["instances"].append(instance["selfLink"])
                node["instanceConsumptionData"].append({"instance": instance["selfLink"], "consumptionInfo": used})
                return
        del self.things[instance["selfLink"].removeprefix(HOME)]
        raise ApiError(400, "CONDITION_NOT_MET", "No feasible nodes found for the instance.")

    def _halt(self, path):
        self.things[path] |= {"status": "TERMINATED", "lastStopTimestamp": now()}

    def _remove(self, path):
        instance = self.things.pop(path)
        link = instance["selfLink"]
        if instance["disks"][0].get("autoDelete"):
            self.disks.discard(link)
        for node in itertools.chain(*self.nodes.values()):
            node["instances"] = [one for one in node["instances"] if one != link]
            node["instanceConsumptionData"] = [
                one for one in node["instanceConsumptionData"] if one["instance"] != link
            ]

    def _change(self, verb, path, query, meanwhile, effect):
        instance = self.get(path)
        if any(operation["targetLink"] == instance["selfLink"] for operation, *_ in self.pending):
            raise ApiError(400, "resourceNotReady", f"The resource '{path}' is not ready")
        before, instance["status"] = instance["status"], meanwhile
        return self.begin(verb, path, query, effect, lambda: instance.update(status=before))

    def instances_stop(self, path, query, body):
        path = path.removesuffix("/stop")
        assert len(self.get(path)["disks"]) == 1 or "discardLocalSsd" in query
        return self._change("stop", path, query, "STOPPING", lambda: self._halt(path))

    def instances_start(self, path, query, body):
        path, _, verb = path.rpartition("/")
        assert (self.get(path)["status"] == "SUSPENDED") == (verb == "resume")
        running = {"status": "RUNNING", "lastStartTimestamp": now()}
        return self._change(verb, path, query, "STAGING", lambda: self.things[path].update(running))

    instances_resume = instances_start

    def instances_setMetadata(self, path, query, body):
        instance = self.get(path := path.removesuffix("/setMetadata"))
        if body["fingerprint"] != instance["metadata"]["fingerprint"]:
            raise ApiError(412, "conditionNotMet", "Supplied fingerprint does not match current metadata fingerprint.")
        metadata = body | {"fingerprint": f"{next(self.numbers):08}"}
        return self.begin("setMetadata", path, query, lambda: instance.update(metadata=metadata))

    def instances_delete(self, path, query, body):
        return self._change("delete", path, query, "STOPPING", lambda: self._remove(path))

    def instances_getSerialPortOutput(self, path, query, body):
        return {"contents": self.console[int(query.get("start", 0)) :]}

    def end(self, operation_type, *, deletes=False):
        """Google, or somebody in its console, ends the only instance."""
        [path] = self.all("instances")
        self.begin(operation_type, path, {}, lambda: (self._remove if deletes else self._halt)(path))
        self.tick()

    def nodeTemplates_insert(self, path, query, body):
        if body["nodeType"] not in {one["name"] for one in sold.NODE_TYPES}:
            raise ApiError(400, "invalid", f"Invalid value for field 'resource.nodeType': '{body['nodeType']}'")
        assert all(one["acceleratorType"].startswith("nvidia-") for one in body.get("accelerators", ()))
        return self._make(path, query, body, lambda template: template.update(status="READY"), status="CREATING")

    def nodeTemplates_delete(self, path, query, body):
        link = self.get(path)["selfLink"]
        if any(group["nodeTemplate"] == link for group in self.all("nodeGroups").values()):
            raise ApiError(400, "resourceInUseByAnotherResource", f"'{path}' is already being used")
        return self.begin("delete", path, query, lambda: self.things.pop(path))

    def nodeGroups_insert(self, path, query, body):
        template = self.get(body["nodeTemplate"].partition(f"{PROJECT}/")[2])
        assert template["status"] == "READY"
        assert template["region"].endswith(path.split("/")[1][:-2])

        def fill(group):
            group["status"] = "READY"
            self._grow(f"{path}/{body['name']}", int(query["initialNodeCount"]))

        return self._make(path, query, body, fill, status="CREATING", nodeTemplate=template["selfLink"])

    def _grow(self, path, count):
        template = self.get(self.things[path]["nodeTemplate"].removeprefix(HOME))
        figures = self.get(f"zones/{path.split('/')[1]}/nodeTypes/{template['nodeType']}")
        for _ in range(count):
            node = {"name": f"{self.things[path]['name']}-n{next(self.numbers)}", "status": "READY"}
            node |= {name: template[name] for name in ("nodeType", "accelerators") if name in template}
            node |= {"totalResources": {name: figures[name] for name in ("guestCpus", "memoryMb")}}
            self.nodes.setdefault(path, []).append(node | {"instances": [], "instanceConsumptionData": []})

    def nodeGroups_listNodes(self, path, query, body):
        self.get(group := path.removesuffix("/listNodes"))
        return _page(self.nodes.get(group, ()), query)

    def nodeGroups_addNodes(self, path, query, body):
        group = path.removesuffix("/addNodes")
        return self.begin("addNodes", group, query, lambda: self._grow(group, body["additionalNodeCount"]))

    def nodeGroups_deleteNodes(self, path, query, body):
        group = path.removesuffix("/deleteNodes")
        kept = [node for node in self.nodes[group] if node["name"] not in body["nodes"]]
        assert not any(node["instances"] for node in self.nodes[group] if node not in kept)
        return self.begin("deleteNodes", group, query, lambda: self.nodes.update({group: kept}))

    def nodeGroups_delete(self, path, query, body):
        if self.get(path) and any(node["instances"] for node in self.nodes.get(path, ())):
            raise ApiError(400, "resourceInUseByAnotherResource", f"'{path}' still has instances")
        return self.begin("delete", path, query, lambda: (self.things.pop(path), self.nodes.pop(path, None)))

    def sole_tenancy(self, name, size=1, zone="us-west1-a", node_type="n2-node-80-640", **template):
        """A template and a group of this name, made in Google's console. Returns its nodes."""
        region = f"regions/{zone[:-2]}/nodeTemplates"
        self.nodeTemplates_insert(region, {}, {"name": name, "nodeType": node_type, **template})
        self.tick()
        group = {"name": name, "nodeTemplate": f"{HOME}{region}/{name}"}
        self.nodeGroups_insert(f"zones/{zone}/nodeGroups", {"initialNodeCount": size}, group)
        self.tick()
        return self.nodes[f"zones/{zone}/nodeGroups/{name}"]

    def occupy(self, node, name, machine_type="n2-standard-8", **scheduling):
        """Somebody else's instance, on a node in us-west1-a."""
        pin = {"key": "compute.googleapis.com/node-name", "operator": "IN", "values": [node["name"]]}
        disk = {"autoDelete": True, "initializeParams": {"diskSizeGb": "10", "diskType": "pd-balanced"}}
        body = {"name": name, "machineType": f"zones/us-west1-a/machineTypes/{machine_type}", "disks": [disk]}
        body |= {"networkInterfaces": [{}], "metadata": {"items": []}}
        scheduling |= {"nodeAffinities": [pin], "onHostMaintenance": "TERMINATE"}
        self.instances_insert("zones/us-west1-a/instances", {}, body | {"scheduling": scheduling})
        self.tick()

    def billed_nodes(self):
        return +Counter({path.rpartition("/")[2]: len(nodes) for path, nodes in self.nodes.items()})
