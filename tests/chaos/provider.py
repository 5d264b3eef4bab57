"""A provider in a process of its own, which keeps the books that a chaos run is judged by.

Like a cloud, it makes one machine for each id and remembers the id afterwards. Unlike one, it never checks for
capacity: it accepts whatever it is told, and notes every node that this takes over its capacity.
"""

import json
import random
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# By name, with their cards' model. Bookings have one to themselves, since they need room that is certain.
NODES = {f"node-{number}": "L4" for number in range(6)} | {"node-booked": "A10"}
CPUS, CARDS = 32, 8
BOOT_SECONDS, JOB_SECONDS = 0.3, 0.2
LOST_REPLIES, REFUSALS = 0.03, 0.03
SLOWEST_CALL_SECONDS = 0.1


class Books:
    def __init__(self, seed, slow_seconds=0):
        """With `slow_seconds`, each call for a machine takes that long, and no machine finishes starting."""
        self.slow_seconds = slow_seconds
        self.seed, self.dice, self.lock = seed, random.Random(seed), threading.Lock()
        self.machines = {}  # by attempt, for as long as they exist
        self.created, self.closed = set(), set()
        self.made, self.counts, self.over_capacity = Counter(), Counter(), []

    def create(self, attempt):
        key = attempt["id"]
        if attempt["number"] == 0 and random.Random(f"{self.seed}/{attempt['machine']}").random() < REFUSALS:
            self.counts["refusals"] += 1
            return "refused"
        if key in self.created:
            self.counts["repeated creates"] += 1
            return self.observe(attempt)
        self.created.add(key)
        # The first create of all, from a worker that froze until after the delete. No caller can rule that out.
        is_late = key in self.closed
        self.machines[key] = attempt | {"ready_at": time.monotonic() + BOOT_SECONDS, "is_late": is_late}
        if is_late:
            self.counts["creates that came after their delete"] += 1
        else:
            self.made[attempt["machine"]] += 1
            self._check_capacity(attempt["node"])
        return "starting"

    def _check_capacity(self, node):
        there = [one for one in self.machines.values() if one["node"] == node and not one["is_late"]]
        cards = [card for one in there for card in one["cards"]]
        self.counts["most cards in use on a node"] = max(self.counts["most cards in use on a node"], len(cards))
        if sum(one["cpus"] for one in there) > CPUS or len(cards) > len(set(cards)):
            self.over_capacity.append(there)

    def observe(self, attempt):
        if not (machine := self.machines.get(attempt["id"])):
            return "absent"
        return "running" if time.monotonic() >= machine["ready_at"] and not self.slow_seconds else "starting"

    def delete(self, attempt):
        self.closed.add(attempt["id"])
        return "deleting" if self.machines.pop(attempt["id"], None) else "absent"

    def follow(self, attempt):
        if not (machine := self.machines.get(attempt["id"])):
            return None
        if attempt["may_start"] and "ends_at" not in machine:
            machine["ends_at"] = time.monotonic() + JOB_SECONDS
            self.counts["commands run"] += 1
        if "ends_at" not in machine:
            return "unstarted"
        return "exited" if time.monotonic() >= machine["ends_at"] else "running"

    def listing(self, attempt):
        return list(self.machines.values())

    def report(self, attempt):
        return {"made": self.made, "counts": self.counts, "over_capacity": self.over_capacity}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        books, call = self.server.books, self.path.strip("/")
        attempt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep((attempt and books.slow_seconds) or books.dice.random() * SLOWEST_CALL_SECONDS)
        with books.lock:
            books.counts["calls for machines"] += bool(attempt)
            answer = json.dumps(getattr(books, call)(attempt)).encode()
            is_lost = call in ("create", "delete") and books.dice.random() < LOST_REPLIES
            books.counts["lost replies"] += is_lost
        if not is_lost:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    server.books = Books(*map(int, sys.argv[2:]))
    server.serve_forever()
