"""What a search can ask of a node. `search_words` reads these from text, and each says in words what it asks."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from typing import Literal, TypeAlias

from scheduler_core.placement.fleet.units import cpus_text, figure, gib_text


@dataclass(frozen=True, slots=True)
class Text:
    """Part of the node's name, GPU, source, place, labels or holders."""

    typed: str
    text: str  # folded

    def __str__(self) -> str:
        return "Contains “" + self.typed.strip('"') + "”"


@dataclass(frozen=True, slots=True)
class Country:
    """A code may as well be a team's name or the start of a node's, so the whole word is found too."""

    typed: str
    name: str

    def __str__(self) -> str:
        is_code = len(self.typed) == 2
        return f"In {self.name} (or the word “{self.typed}”)" if is_code else f"In {self.name}"


@dataclass(frozen=True, slots=True)
class Address:
    typed: str
    subnet: IPv4Network | IPv6Network

    def __str__(self) -> str:
        return f"Address {self.subnet[0]}" if self.subnet.num_addresses == 1 else f"Address in {self.subnet}"


@dataclass(frozen=True, slots=True)
class Gpus:
    """Any of a model, a size and a number that are free. A size is exact beside a model, and otherwise the least."""

    family: str = ""
    size_gib: float = 0
    count: float = 0

    @property
    def model(self) -> str:
        """As a request names it."""
        return f"{self.family} {self.size_gib:g} GB" if self.family and self.size_gib else self.family

    @property
    def least_gib(self) -> float:
        return 0 if self.family else self.size_gib

    @property
    def typed(self) -> str:
        size = f"{self.least_gib:g}GB+ VRAM" if self.least_gib else ""
        return " ".join(filter(None, [f"{self.count:g}x" if self.count else "", self.model, size]))

    def __str__(self) -> str:
        size = f"{figure(self.least_gib)} GB or more" if self.least_gib else ""
        if not self.count:
            return f"GPU model {self.model}" if self.family else f"GPU memory of {size}"
        cards = self.model or ("GPUs" if self.count > 1 else "GPU")
        return f"At least {figure(self.count)} free {cards}" + (f" of {size}" if size else "")


@dataclass(frozen=True, slots=True)
class Room:
    """At least this much that is free."""

    typed: str
    part: Literal["cpus", "memory", "disk"]
    amount: float  # in CPUs or GiB

    def __str__(self) -> str:
        amount = cpus_text(self.amount) if self.part == "cpus" else f"{gib_text(self.amount)} of {self.part}"
        return f"At least {amount} free"


Term: TypeAlias = Text | Country | Address | Gpus | Room


@dataclass(frozen=True, slots=True)
class Clause:
    """A node must meet one of its terms, and every clause of a search."""

    terms: tuple[Term, ...]

    @property
    def gpus(self) -> list[Gpus]:
        """Its terms, if all of them are about GPUs."""
        gpus = [term for term in self.terms if isinstance(term, Gpus)]
        return gpus if len(gpus) == len(self.terms) else []

    @property
    def models(self) -> list[str]:
        """The models that it is a choice of, if it is one."""
        return [it.model for it in self.gpus] if all(it.family for it in self.gpus) else []

    @property
    def typed(self) -> str:
        """Text that is read as this clause."""
        return " or ".join(term.typed for term in self.terms)

    def __str__(self) -> str:
        if self.models and not any(it.count for it in self.gpus):
            return "GPU model " + " or ".join(self.models)
        first, *others = map(str, self.terms)
        return " or ".join([first, *(it if it.startswith("GPU") else it[0].lower() + it[1:] for it in others)])


def terms_of(clauses: Iterable[Clause]) -> list[Term]:
    return [term for clause in clauses for term in clause.terms]
