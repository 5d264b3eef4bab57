"""How far a machine has come, and the rules that it was launched with."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.requests.request import Scheduling, Timeouts

DEFAULT_TIMEOUT = timedelta(minutes=20)
DEFAULT_NOTICE = timedelta(seconds=30)
PREEMPTIBLE_LIMIT = timedelta(hours=24)

# What follows a stop or a delete that nobody asked for: going back into the queue, or being called failed.
Then = Literal["", "wait", "fail"]
# A record from a backup is "unchecked" until its provider has been asked. Its time limit is in doubt after that too.
Restored = Literal["", "unchecked", "checked"]
# What a restored record calls for and the present does not confirm. It is not done: a person keeps or ends the machine.
Undecided = Literal["", "stop", "delete", "launch"]


@dataclass(frozen=True, slots=True)
class Progress:
    state: State
    since: datetime
    reason: Reason | None = None  # why it last left running, or failed
    message: str = ""
    then: Then = ""
    has_run: bool = False
    expires_at: datetime | None = None
    reclaim_at: datetime | None = None  # when its notice runs out. That of a time limit follows from `expires_at`
    notice_reason: Reason = Reason.PREEMPTED  # of the notice that it has, or last had
    restarts: int = 0  # in a row, without a steady run between
    not_before: datetime | None = None  # the end of its back-off
    restored: Restored = ""
    undecided: Undecided = ""

    def to(
        self, state: State, now: datetime, reason: Reason | None = None, message: str = "", **more: Any
    ) -> "Progress":
        fields: dict[str, Any] = {
            "state": state,
            "since": now,
            "reason": reason or self.reason,
            "message": message,
            "then": "",
            "undecided": "" if state in (State.STOPPING, State.DELETING) else self.undecided,
        }
        return replace(self, **fields | more)

    def decided(self) -> "Progress":
        """A person has said what becomes of it, so the backup's word no longer matters."""
        return replace(self, restored="", undecided="")


@dataclass(frozen=True, slots=True)
class Rules:
    run_limit: timedelta | None = None
    stops_at_end: bool = True  # otherwise expiry and eviction delete it
    automatic_restart: bool = True
    migrates: bool = True  # asked to be moved for maintenance
    create_timeout: timedelta = DEFAULT_TIMEOUT
    delete_timeout: timedelta = DEFAULT_TIMEOUT
    notice: timedelta = DEFAULT_NOTICE  # how long before an ending that Nodeyard causes it is told

    @classmethod
    def of(cls, derived: Scheduling, timeouts: Timeouts | None) -> "Rules":
        limit = timedelta(seconds=derived.max_run_duration) if derived.max_run_duration else None
        timeouts = timeouts or Timeouts()
        return cls(
            run_limit=PREEMPTIBLE_LIMIT if has_fixed_limit(derived) else limit,
            stops_at_end=stops_at_end(derived.instance_termination_action),
            automatic_restart=bool(derived.automatic_restart),
            migrates=derived.on_host_maintenance == "MIGRATE",
            create_timeout=timedelta(seconds=timeouts.create) if timeouts.create else DEFAULT_TIMEOUT,
            delete_timeout=timedelta(seconds=timeouts.delete) if timeouts.delete else DEFAULT_TIMEOUT,
            notice=notice_of(derived),
        )

    def stops_for(self, reason: Reason) -> bool:
        """Only a time limit or an eviction may delete it, since its owner's request says so for those."""
        return self.stops_at_end or reason not in (Reason.EXPIRED, Reason.PREEMPTED)

    def limit_from(self, start: datetime) -> datetime | None:
        return start + self.run_limit if self.run_limit else None


@dataclass(frozen=True, slots=True)
class NodeCondition:
    """What is known of the machine's node, apart from what its provider says of the machine."""

    draining: bool = False
    failed: bool = False  # a source that is merely out of reach is not this
    moves: bool = False  # its provider can run the machine on another node
    stops: bool = True  # its provider can stop this machine and keep its disk
    binds: bool = False  # its node template wants machines back on this very node
    simulated: bool = False  # so nothing runs in the machine, and a drain has nobody to warn


def notice_of(scheduling: Scheduling) -> timedelta:
    return DEFAULT_NOTICE if scheduling.notice is None else timedelta(seconds=scheduling.notice)


def stops_at_end(action: str | None) -> bool:
    return action != "DELETE"


def has_fixed_limit(scheduling: Scheduling) -> bool:
    """The older preemptible kind, as opposed to Spot, ends after 24 hours."""
    return bool(scheduling.preemptible) and scheduling.provisioning_model != "SPOT"
