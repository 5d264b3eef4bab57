"""A simulated Azure subscription. Changes are asynchronous, and end when `tick` is called."""

import base64
import copy
import re
import uuid

from tests.rigs.clouds.azure_judge import model_faults, schema_faults

SUBSCRIPTION = "00000000-0000-4000-8000-000000000001"
GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/machines"
LOCATIONS = ("eastus", "westus2", "northeurope", "westeurope")
CREATED = "2026-03-04T05:06:07.1234567+00:00"
SHARED_KINDS = ("virtualNetworks", "networkSecurityGroups")
_RESOURCE = re.compile(r"(.+/resourceGroups/[^/]+)/providers/(Microsoft\.\w+)/(\w+)(?:/([^/]+)(?:/(\w+))?)?", re.I)
_IMAGE = re.compile(r".+/locations/(\w+)/publishers/(.+)/artifacttypes/vmimage/offers/(.+)/skus/(.+)/versions/?(.*)")


class Rejected(Exception):
    def __init__(self, status, code, message="", headers=None):
        self.reply = status, {"error": {"code": code, "message": message or code}}, headers or {}


def sku(name, cpus, memory, zones=(), family="standardFamily", restrictions=(), **facts):
    facts = {"vCPUs": cpus, "MemoryGB": memory, "LowPriorityCapable": True, "CpuArchitectureType": "x64"} | facts
    return lambda location: {
        "resourceType": "virtualMachines",
        "name": f"Standard_{name}",
        "family": family,
        "locations": [location.title()],
        "locationInfo": [{"location": location.title(), "zones": list(zones)}],
        "capabilities": [{"name": key, "value": str(value)} for key, value in facts.items()],
        "restrictions": [
            {"type": kind, "values": [location], "restrictionInfo": {"locations": [location], "zones": list(barred)}}
            for kind, barred in restrictions
        ],
    }


def _fail_if(condition, *error):
    if condition:
        raise Rejected(*error)


class Cloud:
    def __init__(self, url):
        self.url, self.link_url = url, url
        self.resources, self.statuses, self.operations, self.pending = {}, {}, {}, []
        self.faults, self.changes = [], []  # what broke Azure's descriptions; every PUT, POST and DELETE accepted
        self.fail_later = {}  # (verb, kind) or a zone -> the error with which such operations end
        self.hidden_reads, self.retry_after, self.by_location, self.failure_leaves_vm = 0, "0", False, True
        self.quotas, self.actions = {"cores": 1000, "lowPriorityCores": 1000}, ["*"]
        self.skus = [sku("D8s_v5", 8, 32, "21"), sku("B2ls_v2", 2, 4), sku("NC4as_T4_v3", 4, 28, "1", GPUs=1)]
        self.images = {
            "Canonical:ubuntu-24_04-lts:server": {"architecture": "x64"},
            "Canonical:ubuntu-24_04-lts:server-arm64": {"architecture": "Arm64"},
            "microsoft-dsvm:ubuntu-hpc:2404": {"architecture": "x64"},
            "microsoft-dsvm:ubuntu-hpc:2204-v100": {"architecture": "x64"},
            "microsoft-dsvm:ubuntu-hpc:2404-rocm": {"architecture": "x64"},
        }

    def all(self, kind):
        return [resource for resource in self.resources.values() if resource["type"].endswith(f"/{kind}")]

    def power(self, vm):
        return self.statuses[vm["name"]]["power"]

    def set_power(self, vm, power):
        self.statuses[vm["name"]]["power"] = power

    def tick(self):
        while self.pending:
            self.pending.pop(0)()

    def add(self, path, body, state="Succeeded"):
        _, provider, kind, name, _ = _RESOURCE.fullmatch(path).groups()
        # Azure changes the case of a group's name in ids.
        identity = {"id": path.replace("/machines/", "/MACHINES/"), "name": name, "type": f"{provider}/{kind}"}
        resource = self.resources[path.lower()] = copy.deepcopy(body) | identity
        resource.setdefault("properties", {})["provisioningState"] = state
        for subnet in resource["properties"].get("subnets", ()):
            subnet["id"] = f"{path}/subnets/{subnet['name']}"
        return resource

    def remove(self, resource, *, with_parts=True):
        self.resources.pop(resource["id"].lower(), None)
        if not resource["type"].endswith("virtualMachines"):
            return
        link = resource["properties"]["networkProfile"]["networkInterfaces"][0]
        interface, disk = self.resources[link["id"].lower()], resource["properties"]["storageProfile"]["osDisk"]
        del interface["properties"]["virtualMachine"]
        parts = [(f"{GROUP}/providers/Microsoft.Compute/disks/{disk['name']}", disk), (link["id"], link["properties"])]
        if address := interface["properties"]["ipConfigurations"][0]["properties"].get("publicIPAddress"):
            parts.append((address["id"], address.get("properties", {})))
        for path, options in parts:
            if with_parts and options.get("deleteOption") == "Delete":
                self.resources.pop(path.lower(), None)

    def answer(self, verb, path, query, headers, body):
        """(status, JSON or None, headers)"""
        _fail_if("api-version" not in query, 400, "MissingApiVersionParameter")
        _fail_if(SUBSCRIPTION not in path, 404, "SubscriptionNotFound")
        if "/operations/" in path:
            return self._poll(path.rpartition("/")[2])
        if query.get("statusOnly") == "true":
            kept = ("id", "name", "type", "location")
            bare = [
                {key: vm[key] for key in kept} | {"properties": {"instanceView": vm["properties"]["instanceView"]}}
                for vm in map(self._with_view, self.all("virtualMachines"))
            ]
            return 200, self._page("virtualMachines", bare, path, query), {}
        if not (found := _RESOURCE.fullmatch(path)):
            return 200, self._catalogue(path, query), {}
        group, _, kind, name, action = found.groups()
        _fail_if(group.lower() != GROUP.lower(), 404, "ResourceGroupNotFound")
        if kind == "permissions":
            return 200, {"value": [{"actions": self.actions, "notActions": []}]}, {}
        if not name:
            return 200, self._page(kind, self.all(kind), path, query), {}
        resource = self.resources.get(path.lower().removesuffix(f"/{action}"))
        if verb == "GET":
            return 200, self._show(kind, resource, query), {}
        if verb == "PUT":
            _fail_if(resource and headers.get("If-None-Match") == "*", 412, "PreconditionFailed")
            return self._put(kind, path, body)
        if verb == "DELETE":
            return self._delete(kind, resource) if resource else (204, None, {})
        _fail_if(not resource, 404, "ResourceNotFound")
        during, after = {"start": ("starting", "running"), "deallocate": ("deallocating", "deallocated")}[action]
        resource["properties"]["provisioningState"] = "Updating"
        before, _ = self.power(resource), self.set_power(resource, during)
        end = lambda error: self.set_power(resource, before if error else after)  # noqa: E731
        return 202, None, self._begin(action, kind, resource, end)

    def _judged(self, kind, body):
        self.faults += model_faults(kind, body)
        return body

    def _page(self, kind, items, path, query):
        start = int(query.get("skip", 0))
        page = {"value": [self._judged(kind, item) for item in items[start : start + 2]]}
        if start + 2 < len(items):
            rest = "&".join(f"{key}={value}" for key, value in (query | {"skip": start + 2}).items())
            page["nextLink"] = f"{self.link_url}{path}?{rest}"
        return page

    def _catalogue(self, path, query):
        if path.endswith("/skus"):
            location = query["$filter"].split("'")[1]
            disk = {"resourceType": "disks", "name": "Premium_LRS", "locations": [location]}
            items = [disk, *(make(location) for make in self.skus)] if location in LOCATIONS else []
            return self._page("skus", items, path, query)
        if path.endswith("/usages"):
            usage = {"unit": "Count", "currentValue": 0}
            items = [usage | {"limit": limit, "name": {"value": name}} for name, limit in self.quotas.items()]
            return self._page("usages", items, path, query)
        location, *name, version = _IMAGE.fullmatch(path).groups()
        facts, image = self.images.get(":".join(name)), {"name": "1.0.0", "location": location}
        _fail_if(facts is None or version not in ("", "1.0.0"), 404, "NotFound", "Artifact: VMImage was not found.")
        return (
            self._judged("image", image | {"properties": facts}) if version else [self._judged("imageVersions", image)]
        )

    def _show(self, kind, resource, query):
        if resource and kind == "virtualMachines" and self.hidden_reads:
            resource, self.hidden_reads = None, self.hidden_reads - 1
        _fail_if(not resource, 404, "ResourceNotFound")
        has_view = query.get("$expand") == "instanceView"
        return self._judged(kind, self._with_view(resource) if has_view else copy.deepcopy(resource))

    def _with_view(self, vm):
        shown = copy.deepcopy(vm)
        state, error = shown["properties"]["provisioningState"].lower(), self.statuses[shown["name"]].get("error")
        first = {"code": f"ProvisioningState/{state}"}
        if state == "failed":
            first = {"code": f"{first['code']}/{error['code']}", "message": error["message"], "level": "Error"}
        shown["properties"]["instanceView"] = {"statuses": [first, {"code": f"PowerState/{self.power(shown)}"}]}
        return shown

    def _put(self, kind, path, body):
        faults = model_faults(kind, body, request=True) + (schema_faults(body) if kind == "virtualMachines" else [])
        self.faults += faults
        _fail_if(faults, 400, "InvalidRequestContent", "; ".join(faults))
        if kind == "virtualMachines":
            return self._put_vm(path, body)
        if kind == "publicIPAddresses":
            _fail_if(body.get("sku") != {"name": "Standard"}, 400, "IPv4BasicSkuPublicIpCountLimitReached")
            body["properties"]["ipAddress"] = "192.0.2.10"
        if kind == "networkInterfaces":
            settings = body["properties"]["ipConfigurations"][0]["properties"]
            self._linked(settings["subnet"]["id"].rsplit("/", 2)[0], body)
            for link in filter(None, (body["properties"].get("networkSecurityGroup"), settings.get("publicIPAddress"))):
                self._linked(link["id"], body)
            settings["privateIPAddress"] = "198.51.100.4"
        resource = self.add(path, body, "Updating")
        return 201, self._judged(kind, copy.deepcopy(resource)), self._begin("PUT", kind, resource, lambda error: None)

    def _linked(self, path, body):
        other = self.resources.get(path.lower())
        _fail_if(not other or other["location"] != body["location"], 400, "InvalidResourceReference")
        _fail_if(other["properties"]["provisioningState"] != "Succeeded", 400, "ReferencedResourceNotProvisioned")
        return other

    def _put_vm(self, path, body):
        properties = body["properties"]
        guest = properties["osProfile"]
        keys = [key["keyData"].split()[0] for key in guest["linuxConfiguration"]["ssh"]["publicKeys"]]
        _fail_if(not keys or set(keys) - {"ssh-rsa", "ssh-ed25519"}, 400, "InvalidParameter", "keyData is invalid")
        _fail_if(not re.fullmatch(r"[a-z0-9-]{1,64}", guest["computerName"]), 400, "InvalidParameter", "computerName")
        too_large = len(base64.b64decode(guest.pop("customData", ""))) > 65_535 or len(body.get("tags", ())) > 50
        _fail_if(too_large or guest["adminUsername"] in ("root", "admin", "user", "test"), 400, "InvalidParameter")
        interface = self._linked(properties["networkProfile"]["networkInterfaces"][0]["id"], body)
        interface["properties"]["virtualMachine"] = {"id": path}
        properties["timeCreated"] = CREATED
        vm = self.add(path, body, "Creating")
        self.statuses[vm["name"]] = {"power": "starting"}
        disk_name = properties["storageProfile"]["osDisk"]["name"]
        _fail_if(len(disk_name) > 80, 400, "InvalidParameter", "osDisk.name")
        disk = {"location": body["location"], "properties": {"creationData": {"createOption": "FromImage"}}}
        self.add(f"{GROUP}/providers/Microsoft.Compute/disks/{disk_name}", disk)

        def end(error):
            self.set_power(vm, "deallocated" if error else "running")
            if error and not self.failure_leaves_vm:
                self.remove(vm, with_parts=False)

        return (
            201,
            self._show("virtualMachines", vm, {}) if not self.hidden_reads else None,
            self._begin("PUT", "virtualMachines", vm, end),
        )

    def _delete(self, kind, resource):
        _fail_if("virtualMachine" in resource["properties"], 400, "NicInUse")
        if kind == "publicIPAddresses":
            users = str([interface["properties"] for interface in self.all("networkInterfaces")])
            _fail_if(resource["id"].lower() in users.lower(), 400, "PublicIPAddressCannotBeDeleted")
        resource["properties"]["provisioningState"] = "Deleting"
        end = lambda error: error or resource["id"].lower() not in self.resources or self.remove(resource)  # noqa: E731
        return 202, None, self._begin("DELETE", kind, resource, end)

    def _begin(self, verb, kind, resource, end):
        self.changes.append((verb, kind))
        name, zone = str(uuid.uuid4()), resource.get("zones", [""])[0] if kind == "virtualMachines" else ""
        self.operations[name] = {"name": name, "status": "InProgress"}

        def finish():
            error = self.fail_later.get((verb, kind)) or (self.fail_later.get(zone) if verb == "PUT" else None)
            self.operations[name] |= {"status": "Failed", "error": error} if error else {"status": "Succeeded"}
            resource["properties"]["provisioningState"] = self.operations[name]["status"]
            if error and kind == "virtualMachines":
                self.statuses[resource["name"]]["error"] = self._judged("error", error)
            end(error)

        self.pending.append(finish)
        url = (
            f"{self.link_url}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/operations/{name}?api-version=1"
        )
        return {"Location" if self.by_location else "Azure-AsyncOperation": url, "Retry-After": self.retry_after}

    def _poll(self, name):
        _fail_if(name not in self.operations, 404, "NotFound")
        operation, headers = self.operations[name], {"Retry-After": self.retry_after}
        if not self.by_location:
            return 200, operation, headers
        if "error" in operation:
            return 409, {"error": operation["error"]}, {}
        return 202 if operation["status"] == "InProgress" else 200, None, headers
