"""Two servers and some workers on PostgreSQL and Redis, and what is done to them."""

import signal
import sys
import time

from tests.rigs.installation import Installation

PROGRAM = [
    sys.executable,
    "-c",
    "import os, django.core.management as django;"
    "os.environ['DJANGO_SETTINGS_MODULE'] = 'tests.chaos.settings'; django.execute_from_command_line()",
]
# Long enough for its leases and its transaction to be taken from it.
FREEZE_SECONDS = 20
OUTAGE_SECONDS = 2


class Cluster(Installation):
    def __init__(self, folder, postgres, redis, dice):
        super().__init__(folder, PROGRAM, DATABASE_URL=postgres.url(), REDIS_URL=redis.url, API_REQUESTS_PER_MINUTE=0)
        self.postgres, self.redis, self.dice = postgres, redis, dice
        self.workers, self.servers = [], {}

    def start(self, workers, servers=2):
        self.workers = [self.spawn("worker") for _ in range(workers)]
        self.servers = dict(self.serve() for _ in range(servers))
        for port in self.servers:
            self.await_health(port)

    def restart_the_dead(self):
        """As systemd would. One that starts while PostgreSQL is down ends with a message."""
        self.workers = [one if one.poll() is None else self.spawn("worker") for one in self.workers]
        self.servers |= dict(self.serve(port) for port, server in self.servers.items() if server.poll() is not None)

    def kill_a_worker(self):
        _kill(self.dice.choice(self.workers))

    def kill_a_server(self):
        _kill(self.dice.choice(list(self.servers.values())))

    def freeze_a_worker(self):
        worker = self.dice.choice(self.workers)
        worker.send_signal(signal.SIGSTOP)
        time.sleep(FREEZE_SECONDS)
        worker.send_signal(signal.SIGCONT)

    def go_back_to(self, backup):
        """As the manual says: with every process stopped, and into a new database."""
        self.settings["DATABASE_URL"] = self.postgres.new_database(backup.name)
        self.run("restore", backup)
        self.restart_the_dead()
        for port in self.servers:
            self.await_health(port)

    def kill_all(self):
        for process in (*self.workers, *self.servers.values()):
            _kill(process)
        self.processes.clear()

    def restart_redis(self):
        _restart(self.redis)

    def restart_postgres(self):
        _restart(self.postgres)


FAULTS = ("kill_a_worker", "freeze_a_worker", "restart_redis", "restart_postgres", "kill_a_server", "restore")


def _kill(process):
    process.kill()
    process.wait()


def _restart(daemon):
    daemon.crash()
    time.sleep(OUTAGE_SECONDS)
    daemon.start()
