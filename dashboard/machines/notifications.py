"""What a machine's owner is told, and when that is taken back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.urls import reverse

from dashboard.accounts.models import MailTopic, User
from dashboard.machines.models import ACTIVE, Machine
from dashboard.notifications.mentions import News, tell
from dashboard.notifications.models import MOMENT, Mention
from dashboard.notifications.sending import admin_ids
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.notices import Notice, given_notice
from scheduler_core.lifecycle.progress import Progress, has_fixed_limit
from scheduler_core.lifecycle.states import ENDED, Reason, State
from scheduler_core.model.requests.scheduling import TIME_LIMIT

REMINDERS = (timedelta(days=1), timedelta(hours=1))
# A reminder that would come this soon after the limit was set tells its owner nothing new.
FRESH_LIMIT = timedelta(minutes=5)

# What a notification may say of the present. It is retracted when the value changes.
FACTS: dict[str, Callable[[Machine], object]] = {
    "state": lambda machine: machine.state,
    "owner": lambda machine: (machine.launch_id, machine.state in ENDED),
    "end": lambda machine: (machine.expires_at, machine.remind_at, machine.state in (State.STOPPING, State.DELETING)),
    "notice": lambda machine: (given_notice(machine.progress), machine.state in ACTIVE),
    "idle": lambda machine: (machine.idle_since, machine.has_idle_notice),
    "alert": lambda machine: machine.alert,
    "doubt": lambda machine: (machine.doubt, machine.state),
    "estimate": lambda machine: (machine.promised_at, machine.state),
    "outlook": lambda machine: machine.outlook,
    "message": lambda machine: machine.message,
    "undecided": lambda machine: machine.undecided,
    "disk": lambda machine: machine.disk_written_gib is None or machine.state in ENDED,
    "script": lambda machine: machine.script_interrupted and machine.state not in ENDED,
}


@dataclass(frozen=True)
class MachineNotification:
    machine: Machine
    title: str  # as `News.title_pattern`
    text: str
    fact: str = ""  # one of FACTS, or empty for something that has happened and so stays true
    moment: datetime | None = None
    action: str = "Open"
    urgent: bool = False
    tells_admins: bool = False
    is_routine: bool = False  # so that in a sweep it is left to the sweep's one notification
    user_id: int | None = None  # who is told in its owner's place
    topic: MailTopic = MailTopic.PROBLEM

    def send(self) -> None:
        machine = self.machine
        path = reverse("machines:extend" if self.action == "Extend" else "machines:detail", args=[machine.id])
        many = reverse("machines:list", query={"state": _shown_among(machine)})
        news = News(self.title, self.text, many, self.action, self.moment, self.urgent, machine.simulated, self.topic)
        for user_id in {self.user_id or machine.launch.owner_id, *(admin_ids() if self.tells_admins else ())}:
            tell(user_id, news, Mention(thing_id=machine.id, name=machine.name, path=path, fact=self.fact))


def _shown_among(machine: Machine) -> str:
    if machine.undecided:
        return "undecided"
    return "ended" if machine.has_ended or machine.state == State.DELETING else "current"


def facts_of(machine: Machine) -> dict[str, object]:
    return {name: read(machine) for name, read in FACTS.items()}


def next_reminder(expires_at: datetime | None, now: datetime) -> datetime | None:
    if expires_at is None:
        return None
    return next((expires_at - lead for lead in REMINDERS if expires_at - lead > now + FRESH_LIMIT), None)


def fate(machine: Machine, *, stops: bool | None = None) -> str:
    """At its time limit, unless `stops` says otherwise."""
    stops = machine.rules.stops_at_end if stops is None else stops
    return "stopped, and keeps its files" if stops else "deleted, with its files"


def fate_at_limit(machine: Machine) -> str:
    if machine.restored and not machine.enforced_end:
        return "left running and put to its owner, since that end comes from a restored backup"
    return fate(machine)


def notice_text(machine: Machine, moment: str, notice: Notice | None = None) -> str:
    """Of the notice that it was given, unless another is named. `moment` words when that runs out."""
    if (notice := notice or given_notice(machine.progress)) is None:
        return ""
    return f"{notice.cause} {moment} it is {fate(machine, stops=machine.rules.stops_for(notice.reason))}."


def of_expiry(machine: Machine) -> MachineNotification:
    is_fixed = TIME_LIMIT in machine.launch.locked or has_fixed_limit(machine.launch.request.scheduling)
    is_fixed |= bool(machine.source and not machine.source.traits.can_extend)
    title, text = "{names} {ends|end} soon", f"At {MOMENT} it is {fate_at_limit(machine)}."
    action = "Open" if is_fixed else "Extend"
    return MachineNotification(
        machine, title, text, "end", machine.expires_at, action, is_routine=True, topic=MailTopic.ENDING
    )


def of_notice(machine: Machine) -> MachineNotification:
    what = "being preempted" if machine.progress.notice_reason == Reason.PREEMPTED else "about to be stopped"
    title, text = "{names} {is|are} " + what, notice_text(machine, f"At {MOMENT}")
    return MachineNotification(
        machine, title, text, "notice", machine.reclaim_at, urgent=True, is_routine=True, topic=MailTopic.ENDING
    )


def of_idleness(machine: Machine) -> MachineNotification:
    text = f"Unless you keep it or work in it, it is stopped at {MOMENT}. It keeps its files."
    return MachineNotification(
        machine,
        "{names} {is|are} idle",
        text,
        "idle",
        machine.idle_stop_at,
        "Keep",
        urgent=True,
        topic=MailTopic.ENDING,
    )


def of_reminder(machine: Machine, admin_name: str) -> MachineNotification:
    title = f"{admin_name} asks whether you still need {{names}}"
    text = f"It has been idle since {MOMENT}. If you stop it, it keeps its files and others can use its capacity."
    return MachineNotification(machine, title, text, "idle", machine.idle_since, urgent=True, topic=MailTopic.PEOPLE)


def of_reprieve(machine: Machine, cause: str) -> MachineNotification:
    return MachineNotification(
        machine, "{names} {runs|run} on", cause, "notice", topic=MailTopic.ENDING, is_routine=True
    )


def of_displacement(machine: Machine) -> MachineNotification:
    text = f"{machine.message} It keeps its files, and restarts by itself once there is capacity."
    return MachineNotification(machine, "{names} {is|are} waiting to restart", text, "state", urgent=True)


def of_slip(machine: Machine, cause: str) -> MachineNotification:
    outlook = f"It is now expected at {MOMENT}." if machine.expected_at else "It is not known now when it starts."
    title = "{names} will start later than planned"
    return MachineNotification(machine, title, f"{cause} {outlook}", "estimate", machine.expected_at)


def of_doubt(machine: Machine) -> MachineNotification:
    if not machine.doubt:
        text = f"It has its capacity again, and starts at {MOMENT}."
        return MachineNotification(machine, "The booking of {names} holds again", text, "doubt", machine.starts_at)
    text = f"{machine.doubt} It is booked for {MOMENT}, and starts as soon after that as there is capacity."
    title = "The booking of {names} is in doubt"
    return MachineNotification(machine, title, text, "doubt", machine.starts_at, urgent=True)


def maintenance_fact(node_id: int) -> str:
    """Retracted by the node's window, and not by a change to the machine."""
    return f"maintenance:{node_id}"


def of_maintenance(
    machine: Machine, node_id: int, node_name: str, starts_at: datetime, effect: str, note: str
) -> MachineNotification:
    text = f"{node_name} is drained at {MOMENT}. This machine {effect[0].lower()}{effect[1:]}"
    text += f" The admin's note: {note}" if note else ""
    title = "Maintenance is in the way of {names}"
    return MachineNotification(machine, title, text, maintenance_fact(node_id), starts_at, urgent=True)


def of_maintenance_called_off(machine: Machine) -> MachineNotification:
    return MachineNotification(machine, "The maintenance in the way of {names} was called off", "")


def of_move(machine: Machine) -> MachineNotification:
    text = "Its node was being drained. It kept running."
    return MachineNotification(machine, "{names} {was|were} moved to another node", text)


def of_admins_action(machine: Machine, admin_name: str, verb: str) -> MachineNotification:
    texts = {"stopped": "Its files were kept.", "deleted": "Its files go with it."}
    return MachineNotification(
        machine, f"{admin_name} {verb} {{names}}", texts.get(verb, ""), urgent=verb in texts, topic=MailTopic.PEOPLE
    )


def of_extension(machine: Machine, admin_name: str, added: str) -> MachineNotification:
    title, text = f"{admin_name} extended {{names}}", f"By {added}, until {MOMENT}."
    return MachineNotification(machine, title, text, moment=machine.expires_at, topic=MailTopic.PEOPLE)


def of_hand_over(machine: Machine, admin: User, earlier_owner: User) -> list[MachineNotification]:
    heir = machine.launch.owner
    gained = f"{admin} handed it over from {earlier_owner}. Only your keys log in."
    lost = f"{admin} handed {{names}} to {heir}"
    both = {
        heir: MachineNotification(machine, "{names} {is|are} now yours", gained, "owner"),
        earlier_owner: MachineNotification(machine, lost, "Its files went with it.", user_id=earlier_owner.pk),
    }
    return [replace(notification, topic=MailTopic.PEOPLE) for user, notification in both.items() if user != admin]


def of_alert(machine: Machine, alert: str, fact: str = "alert") -> MachineNotification:
    return MachineNotification(machine, "{names} {needs|need} attention", alert, fact, urgent=True, tells_admins=True)


def of_undecided(machine: Machine) -> MachineNotification:
    text = f"{machine.message} It is left as it is until you keep or end it."
    title = "{names} {needs|need} a decision"
    return MachineNotification(machine, title, text, "undecided", urgent=True, tells_admins=True)


def of_overdue(machine: Machine, call: str) -> MachineNotification:
    text = f"{machine.node_name} has not confirmed it. "
    text += f"The machine holds its capacity, and the {call} is tried until it does."
    title = "{names} {is|are} not " + ("stopped yet" if call == "stop" else "deleted yet")
    return MachineNotification(machine, title, text, "state", urgent=True, tells_admins=True)


def of_script(machine: Machine) -> MachineNotification:
    if machine.script_interrupted:
        text = "It is not run again, so what it sets up may be missing."
        return MachineNotification(
            machine, "The start-up script of {names} was cut off", text, "script", is_routine=True
        )
    text = f"It ended with exit code {machine.script_exit_code}, so what it sets up may be missing."
    return MachineNotification(machine, "The start-up script of {names} failed", text, is_routine=True)


def of_disk_overrun(machine: Machine) -> MachineNotification:
    text = "It has written more than the disk that it holds. If its host's disk gets nearly full, it may be stopped."
    return MachineNotification(machine, "{names} {is|are} over {its|their} disk", text, "disk", urgent=True)


def of_change(machine: Machine, before: Progress) -> list[MachineNotification]:
    state = machine.state
    if state == State.RUNNING and machine.waited:
        machine.waited = False
        return [
            MachineNotification(machine, "{names} {is|are} ready", "Its wait is over.", "state", topic=MailTopic.READY)
        ]
    if state == State.FAILED:
        return [MachineNotification(machine, "{names} failed to start", machine.message, urgent=True)]
    if before.state == State.RUNNING and (state == State.STARTING or machine.then == "wait"):
        text = f"{machine.message} Its programs were ended, its files were kept, and a restart was begun."
        if machine.job_state in (JobState.RUNNING, JobState.CUT_OFF):
            text += " Its command runs again from its beginning."
        return [MachineNotification(machine, "{names} {was|were} interrupted", text, urgent=True)]
    if state in (State.STOPPED, State.DELETED) and machine.reason == Reason.FINISHED:
        title = "{names} {has|have} " + ("failed" if machine.exit_code else "finished")
        text = f"{machine.message} It is {fate(machine, stops=state == State.STOPPED)}."
        return [
            MachineNotification(machine, title, text, "state", urgent=bool(machine.exit_code), topic=MailTopic.ENDED)
        ]
    # What a user asks for here carries no message. A shutdown from inside, or from a cloud's console, does.
    was_asked_for = machine.reason == Reason.USER and not machine.message
    if state in (State.STOPPED, State.DELETED) and not was_asked_for and not machine.undecided:
        title, urgent = "{names} {is|are} " + state, machine.reason != Reason.EXPIRED
        return [MachineNotification(machine, title, machine.message, "state", urgent=urgent, topic=MailTopic.ENDED)]
    return []
