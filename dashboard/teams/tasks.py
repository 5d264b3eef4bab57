from dashboard.background.registry import Queue, every
from dashboard.machines.actions.shutting_out import shut_out
from dashboard.teams.audit import trail


def prune_audit_trail() -> None:
    trail.prune()


every(3600, prune_audit_trail)
every(10, shut_out, Queue.MACHINES)
