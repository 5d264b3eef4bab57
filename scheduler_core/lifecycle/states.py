from enum import StrEnum


class State(StrEnum):
    WAITING = "waiting"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    DELETING = "deleting"
    DELETED = "deleted"
    FAILED = "failed"


# Nothing is left of these, at the provider or on a node.
ENDED = (State.DELETED, State.FAILED)


class Reason(StrEnum):
    USER = "user"
    FINISHED = "finished"  # its command
    EXPIRED = "expired"
    PREEMPTED = "preempted"
    MAINTENANCE = "maintenance"
    HOST_FAILED = "host_failed"
    LOST = "lost"
    TIMEOUT = "timeout"
    PROVIDER_ERROR = "provider_error"
    DISABLED = "disabled"  # its owner was
    BUDGET = "budget"
    DISK_FULL = "disk_full"
    IDLE = "idle"
