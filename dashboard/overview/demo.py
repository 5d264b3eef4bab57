"""The simulated fleet that shows what Nodeyard does before any hardware is connected."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

from django.db.models import Count
from django.template.defaultfilters import pluralize
from django.urls import reverse

from dashboard.accounts.audit import as_steps, record
from dashboard.accounts.models import MailTopic, User
from dashboard.base.fingerprints import require_unchanged
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import writing
from dashboard.catalog.tenancy import node_groups, node_templates
from dashboard.catalog.tenancy.models import NodeTemplate
from dashboard.inventory.importing import import_nodes
from dashboard.inventory.models import Source
from dashboard.inventory.sources import DEMO_NAME, effects_of_deleting, source_named
from dashboard.machines.actions.simulated_sources import delete_simulated_source
from dashboard.machines.models import Machine
from dashboard.notifications.sending import notify
from dashboard.search.history import make_up_history
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node_templates import node_template
from scheduler_core.providers.demo import demo_inventory, demo_load

_NODE_TEMPLATE = node_template.NodeTemplate(
    name="demo-overcommit",
    description="Comes and goes with the demo. Ask for its nodes with the node affinity “tier in dev”.",
    region="eu-west",
    node_type="n2-node-80-640",
    node_affinity_labels={"tier": "dev"},
    cpu_overcommit_type="ENABLED",
    request_id="6f1c2b0e-8d3a-4c57-9e41-7a5d0c9b3e12",  # tells it from an admin's own of the same name
)


def add_demo() -> Source:
    """Leaves a demo that is already there, and its machines, as they are."""
    with writing():  # it is small enough for one transaction
        if existing := Source.objects.filter(name__iexact=DEMO_NAME).first():
            if not existing.simulated:
                raise Conflict(
                    f"The name {existing.name} is taken by a source that is not simulated. Delete that first."
                )
            return existing
        with as_steps():
            source = import_nodes(DEMO_NAME, demo_inventory(), simulate=True)
            with suppress(Conflict, InvalidInput):  # an admin has taken one of the names, or deleted the node type
                template, _ = node_templates.add_template(_NODE_TEMPLATE)
                node_groups.add_group("demo-dev", template.name, source.name, size=2)
        record("added the demo")
    source.refresh_from_db()
    make_up_history(source, demo_load)
    return source


def _machines_by_owner(source: Source) -> dict[User, str]:
    owners = User.objects.filter(launches__machines__in=Machine.objects.alive().filter(source=source))
    counted = owners.annotate(count=Count("launches__machines")).order_by("username")
    return {owner: f"{owner.count:,} simulated machine{pluralize(owner.count)}" for owner in counted}


def effects_of_removing() -> list[str]:
    source = source_named(DEMO_NAME)
    return [
        *(f"{machines} of {owner} will be deleted." for owner, machines in _machines_by_owner(source).items()),
        *(f"The node group {group} will be deleted." for group in source.node_groups.order_by("name")),
        *effects_of_deleting(source),
    ]


def remove_demo(admin: User, posted: Mapping[str, Any]) -> None:
    """`posted` is the form that listed the effects."""
    with writing():
        require_unchanged(posted, effects_of_removing())
        source = source_named(DEMO_NAME)
        for owner, machines in _machines_by_owner(source).items():
            if owner != admin:
                title, text = f"{admin} removed the demo", f"{machines} of yours went with it."
                notify(
                    owner.pk,
                    key=uuid4().hex,
                    title=title,
                    text=text,
                    topic=MailTopic.PEOPLE,
                    path=reverse("machines:list"),
                    simulated=True,
                )
        with as_steps():
            source.node_groups.all().delete()  # their nodes and machines go with the source
            delete_simulated_source(source)
            for template in NodeTemplate.objects.filter(request_id=_NODE_TEMPLATE.request_id, groups=None):
                node_templates.delete_template(template.name)
        record("removed the demo")
