"""The kinds of source. Adding one takes a line here and a folder of that name in `providers`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class KindFacts:
    """What requests and placement, which import no provider, know of a kind. Unlike `Traits`, it needs no reading."""

    short_name: str = ""  # that `machine.cloud` also takes
    is_public: bool = False  # its nodes are not the team's own, so totals leave them out
    takes_extra_hints: bool = False  # `hints.additional_properties` are passed on to it, and are not labels
    has_subnets: bool = False  # `machine.aws_subnet_id` fixes the zone
    searches_images: bool = False  # `machine.image` may be a name with spaces and wildcards
    retired_k80: bool = False
    spot_on_sole_tenant: bool = True


# In the order in which pages list them.
KIND_FACTS = {
    "local": KindFacts(),
    "ssh": KindFacts(),
    "file": KindFacts(),
    "kubernetes": KindFacts(short_name="k8s"),
    "slurm": KindFacts(),
    "openstack": KindFacts(takes_extra_hints=True),
    "aws": KindFacts(has_subnets=True, searches_images=True, retired_k80=True),
    "gcp": KindFacts(retired_k80=True, spot_on_sole_tenant=False),
    "azure": KindFacts(short_name="az", retired_k80=True),
    "threefold": KindFacts(is_public=True),
    "prices": KindFacts(),
}


def facts_of(kind: str | None) -> KindFacts:
    return KIND_FACTS.get(kind or "") or KindFacts()
