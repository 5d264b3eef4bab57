"""Adding, changing and deleting sources. The page, the API and the command line all come here."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from typing import Any

from django.db.models import ProtectedError
from django.template.defaultfilters import pluralize
from django.utils import timezone

from dashboard.accounts.audit import State, record, record_addition, record_change
from dashboard.accounts.models import Project
from dashboard.background.computers import this_computer
from dashboard.base.fingerprints import require_unchanged
from dashboard.base.names import is_name
from dashboard.base.refusals import Conflict, Invalid, NotFound
from dashboard.base.stored_requests import who_names
from dashboard.base.transactions import recording, writing
from dashboard.inventory import holds, server_groups
from dashboard.inventory.configuring import configure
from dashboard.inventory.models import Hold, Source
from dashboard.inventory.readings import withdraw_nodes
from dashboard.inventory.revisions import changing_fleet
from dashboard.live.topics import publish
from scheduler_core.providers.config import SourceConfig
from scheduler_core.providers.kind import Kind
from scheduler_core.providers.protocol import ACCOUNT_PIN, HOST_KEY_PIN
from scheduler_core.providers.registry import KINDS

DEMO_NAME = "demo"
MIN_SYNC_SECONDS, MAX_SYNC_SECONDS = 5, 7 * 24 * 3600
_SHOWN_IN_AUDIT = ("allow_launch", "projects", "sync_seconds")


def source_named(name: str) -> Source:
    if source := Source.objects.filter(name=name).first():
        return source
    raise NotFound(f"There is no source named {name}.")


def check_name(name: str) -> None:
    if not is_name(name):
        raise Invalid(
            f"A source's name is 1 to 63 letters, digits, hyphens or underscores, such as lab-2. “{name[:80]}” is not.",
            fields=["name"],
        )


def free_name(wish: str, taken: Iterable[Source]) -> str:
    names = {source.name.lower() for source in taken}
    return next(name for name in chain([wish], (f"{wish}-{number}" for number in count(2))) if name not in names)


def kind_named(kind: str) -> Kind:
    if kind not in KINDS:
        raise Invalid(f"kind must be one of: {', '.join(KINDS)}.", fields=["kind"])
    return KINDS[kind]


def new_source(name: str, kind: str, config: Mapping[str, Any]) -> Source:
    """Checked, and not yet saved."""
    check_name(name)
    source = Source(name=name, kind=kind, allow_launch=kind_named(kind).open_at_first)
    source.computer = this_computer() if source.provider.only_one else ""
    configure(source, config)
    if source.reads_itself:
        source.due_at = timezone.now()
    else:
        source.status = Source.Status.OK
    return source


def require_free_name(name: str) -> None:
    if twin := Source.objects.filter(name__iexact=name).first():
        raise Conflict(f"A source named {twin.name} already exists.", fields=["name"])


def add_source(
    name: str,
    kind: str,
    config: Mapping[str, Any],
    *,
    allow_launch: bool | None = None,
    projects: Sequence[str] = (),
    sync_seconds: int | None = None,
) -> Source:
    source = new_source(name, kind, config)
    source.sync_seconds = sync_seconds or None
    if allow_launch is not None:
        source.allow_launch = allow_launch
    with changing_fleet():
        require_free_name(name)
        if source.computer and (twin := Source.objects.filter(kind=kind, computer=source.computer).first()):
            raise Conflict(f"The source {twin.name} already reads the same hardware.")
        source.save()
        source.projects.set(_projects(projects))
        chosen = source.settings.model_dump(exclude_defaults=True)
        record_addition("added source", name, {**state_of(source), "config": chosen}, shown=_SHOWN_IN_AUDIT)
        publish("sources")
    return source


def state_of(source: Source) -> State:
    return {
        "allow_launch": source.allow_launch,
        "projects": set(source.projects.values_list("name", flat=True)),
        "sync_seconds": source.sync_seconds,
        # Decrypted, since the same secret is stored differently each time.
        "config": settings.model_dump() if (settings := source.readable_settings) else source.config,
    }


def added_presets() -> set[str]:
    """By what a source reads, since another may have a preset's name."""
    return {
        preset.name
        for source in Source.objects.all()
        for preset in source.provider.presets
        if source.reads_itself and preset.config.items() <= dict(source.readable_settings or {}).items()
    }


def add_preset(name: str) -> None:
    """The second of two presses adds nothing."""
    presets = {preset.name: (kind, preset) for kind in KINDS for preset in KINDS[kind].presets}
    if name not in presets:
        raise NotFound("There is no such source to add.")
    kind, preset = presets[name]
    with writing():
        if name not in added_presets():
            add_source(free_name(name, Source.objects.all()), kind, preset.config)


def change_source(
    source: Source,
    *,
    config: Mapping[str, Any] | None = None,
    allow_launch: bool | None = None,
    projects: Sequence[str] | None = None,
    sync_seconds: int | None = None,
    posted: Mapping[str, Any] | None = None,
) -> None:
    """`config` changes the settings that it names; None among them restores the default, as 0 does for the interval.

    `posted` is the form that asks for this, which must not be stale.
    """
    with changing_fleet():
        source.refresh_from_db()
        audited = state_of(source)
        require_unchanged(posted or {}, audited)
        before = source.readable_settings if config is None else _reconfigure(source, config)
        if allow_launch is not None:
            source.allow_launch = allow_launch
        if sync_seconds is not None:
            source.sync_seconds = sync_seconds or None
        if projects is not None:
            source.projects.set(_projects(projects))
        if not record_change("changed source", source.name, audited, state_of(source), shown=_SHOWN_IN_AUDIT):
            return
        source.save(update_fields=["config", "encrypted_secrets", "allow_launch", "sync_seconds"])
        if not source.reads_itself:
            source.status, source.error = Source.Status.OK, ""
            source.save(update_fields=["status", "error"])
            publish("sources")
    if before and source.provider.launcher and before != source.settings:
        _withdraw_nodes_left_behind(source, before)
    with changing_fleet():
        request_sync(source)


def _reconfigure(source: Source, changes: Mapping[str, Any]) -> SourceConfig | None:
    """Returns the settings that it had."""
    plain, before = source.config, source.readable_settings
    configure(source, changes)
    if before is None:  # its old secrets cannot be read, but the other settings still say where it pointed
        before = Source(kind=source.kind, config=plain, encrypted_secrets=source.encrypted_secrets).readable_settings
    _keep_machines_in_reach(source, before)
    return before


def _withdraw_nodes_left_behind(source: Source, before: SourceConfig) -> None:
    """Or the old place's capacity would pass for free for as long as the new one cannot be read."""
    after, only_home = source.settings, before.home_of("")
    if only_home is not None and only_home == after.home_of(""):
        return
    with suppress(Conflict):  # a reading came first, and the next one puts things right
        withdraw_nodes(source, lambda name: only_home is not None or before.home_of(name) != after.home_of(name))


def _keep_machines_in_reach(source: Source, before: SourceConfig | None) -> None:
    """Asked elsewhere, a provider would call them gone, and they would run on unseen."""
    names = sorted(source.nodes_with_machines())
    if not names:
        source.pins.filter(name=ACCOUNT_PIN).delete()
    if before and (cut_off := [name for name in names if source.settings.home_of(name) != before.home_of(name)]):
        raise Conflict(
            f"The source {source.name} has machines on {cut_off[0]}, which these settings would not reach. "
            "Delete those machines first, or add a second source."
        )


def ask_for_reading(source: Source) -> None:
    """As `request_sync`, for a person. Asking again before the reading has begun is no change."""
    with writing():
        source.refresh_from_db()
        if source.reads_itself and not (source.status == Source.Status.SYNCING and source.due_at):
            record("asked for a reading of source", source.name)
        request_sync(source)


def request_sync(source: Source) -> None:
    if source.reads_itself:
        source.status, source.due_at, source.orphan_scan_due_at = Source.Status.SYNCING, timezone.now(), None
        source.save(update_fields=["status", "due_at", "orphan_scan_due_at"])
        publish("sources")


def pass_prices_on(source: Source) -> None:
    """After a price list changed or went."""
    if source.provider.lists_prices:
        for account in Source.objects.all():
            if account.provider.paid:
                request_sync(account)


def forget_pin(source: Source, pin_id: int) -> None:
    with writing():
        if pin := source.pins.filter(pk=pin_id, name__startswith=HOST_KEY_PIN).first():
            pin.delete()
            record("forgot", f"{pin.name} of {source.name}")
            request_sync(source)


def effects_of_deleting(source: Source) -> list[str]:
    effects = []
    if source.provider.lists_prices:
        accounts = ", ".join(one.name for one in Source.objects.order_by("name") if one.provider.paid)
        effects.append(
            f"The offers of {accounts or 'cloud accounts'} lose the prices that come from it, unless another table "
            "has them. A project with a budget cannot launch on an offer without a price."
        )
    if booked := Hold.objects.filter(node__source=source, kind="booked").count():
        effects.append(
            f"It has {booked:,} booked machine{pluralize(booked)}. Any that no other node can take will be in doubt."
        )
    if users := who_names("filters.sources", source.name):
        effects.append(f"These name it, and will no longer find its nodes: {', '.join(users)}.")
    return effects


def delete_source(source: Source) -> None:
    with changing_fleet() as state, recording(Source.lock_name(source.pk)):
        holds.release_on(state, source)
        if machines := source.nodes.filter(claims__isnull=False).count():
            raise Conflict(
                f"The source {source.name} still has {machines} machine{pluralize(machines)}, "
                "which must be deleted first."
            )
        server_groups.replace_reported(state, source, [])
        try:
            if source.delete()[0]:
                record("deleted source", source.name)
        except ProtectedError as error:
            users = ", ".join(sorted(f"the {row._meta.verbose_name} {row}" for row in error.protected_objects))
            raise Conflict(f"The source {source.name} still has {users}, which must be deleted first.") from None
        pass_prices_on(source)
        publish("sources")


def _projects(names: Sequence[str]) -> list[Project]:
    found = list(Project.objects.filter(name__in=names))
    if unknown := set(names) - {project.name for project in found}:
        raise Invalid(f"projects: there is no project named {min(unknown)}.", fields=["projects"])
    return found
