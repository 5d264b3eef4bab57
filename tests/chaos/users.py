"""Launches and deletes through the API, as a script would that repeats whatever went unanswered."""

import contextlib
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx

# They ask for more cards than the provider has, so that its nodes are full and the queue is never empty.
AT_ONCE = 40
KEPT = 8  # are never deleted during the faults, and must be running after them
# Of the others. The hasty are deleted without waiting for them to run, and jobs end by themselves.
SORTS = {"plain": 0.65, "hasty": 0.2, "job": 0.1, "booking": 0.05}
BOOKED_AHEAD = timedelta(seconds=5)
ENDS_FOR_GOOD = {"instance_termination_action": "DELETE"}


class Users:
    def __init__(self, clients, dice, deadline):
        self.clients, self.dice, self.deadline = clients, dice, deadline
        self.launched, self.kept, self.deleted, self.seen_running = [], set(), set(), set()
        self.repeats, self.names = 0, {}
        self.exit_codes, self.bookings = {}, {}  # by machine: what each job must end with, and when each may start
        # What a restore did to the records: launches that it forgot, and deletes that it did not know of.
        self.forgotten, self.deleted_unrecorded = set(), set()
        self.cancelled = set()  # jobs that were put to a person after a restore
        self.turn = threading.Lock()  # whoever holds it has the users wait

    def check_time(self):
        assert time.monotonic() < self.deadline, f"out of time after {len(self.launched)} launches"

    def call(self, method, path, turn=0, may_refuse=False, **options):
        while True:
            self.check_time()
            with contextlib.suppress(httpx.TransportError):
                reply = self.clients[turn % len(self.clients)].request(method, path, **options)
                if may_refuse and reply.status_code in (409, 422):
                    return None
                if reply.status_code != 503:
                    assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
                    return reply.json()
            turn += 1
            self.repeats += 1
            time.sleep(0.3)

    def machines(self, **params):
        found = []
        while page := self.call("GET", "/machines", params=params | {"limit": 1000, "offset": len(found)})["items"]:
            found += page
            if len(page) < 1000:
                break
        return found

    def work(self, launches):
        """Until all are launched, and all but the kept ones are deleted."""
        requests = [self._request(number) for number in range(launches)]
        with ThreadPoolExecutor(4) as pool:
            while len(self.deleted) < launches - KEPT:
                with self.turn:
                    self._round(pool, requests)
                time.sleep(0.3)

    def _round(self, pool, requests):
        more = AT_ONCE - len(self.launched) + len(self.deleted)
        list(pool.map(self._launch, requests[len(self.launched) :][:more]))
        alive = self.machines(alive=True)
        running = {machine["id"] for machine in alive if machine["state"] == "running"}
        self.seen_running |= running
        list(pool.map(self.delete, running - self.kept - self.deleted - self.exit_codes.keys()))
        self.deleted |= self.exit_codes.keys() - {machine["id"] for machine in alive}
        ended = [*self.machines(state="failed"), *(machine for machine in alive if machine["state"] == "stopped")]
        assert not ended, f"lost: {ended[0]}"

    def _request(self, number):
        [sort] = ["kept"] if number < KEPT else self.dice.choices(list(SORTS), list(SORTS.values()))
        size = {"gpus": self.dice.choice([1, 1, 2, 4]), "cpus": self.dice.choice([1, 4, 8])}
        request = {
            "filters": {"sources": ["chaos"]},
            "resources": ({"gpus": 1, "cpus": 1} if sort in ("kept", "booking") else size) | {"gpu_models": ["L4"]},
            "wait": True,
            "request_id": str(uuid.UUID(int=self.dice.getrandbits(128))),
            "machine": {"name": f"m{number}"},
        }
        if sort == "job":
            request["machine"]["command"], request["scheduling"] = f"exit {number % 3}", ENDS_FOR_GOOD
        return number, request, sort

    def _launch(self, planned):
        number, request, sort = planned
        launched = sort == "booking" and self._book(number, request)
        [machine] = (launched or self.call("POST", "/machines", number, json=request))["items"]
        self.launched.append(machine["id"])
        self.names[machine["id"]] = machine["name"]
        if sort == "kept":
            self.kept.add(machine["id"])
        elif sort == "hasty":
            self.delete(machine["id"])
        elif sort == "job":
            self.exit_codes[machine["id"]] = number % 3
        elif launched:
            self.bookings[machine["id"]] = datetime.fromisoformat(machine["starts_at"])

    def _book(self, number, request):
        """It is refused if the node is booked out, or if a fault has kept the request away until its start."""
        booking = request | {
            "resources": request["resources"] | {"gpu_models": ["A10"]},
            "scheduling": ENDS_FOR_GOOD | {"max_run_duration": "1h"},
            "starts_at": (datetime.now(UTC) + BOOKED_AHEAD).isoformat(),
            "wait": False,
        }
        return self.call("POST", "/machines", number, may_refuse=True, json=booking)

    def delete(self, machine_id):
        self.call("DELETE", f"/machines/{machine_id}", len(self.deleted))
        self.deleted.add(machine_id)
