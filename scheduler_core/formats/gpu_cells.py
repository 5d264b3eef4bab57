"""A record's cards, from a count, a model and a size in three cells or from one such as "4x Tesla V100 32GB"."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from scheduler_core.formats.tabular.records import UNKNOWN_TEXTS, Record, quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import can_have, gpu_name, nominal_gib
from scheduler_core.model.numbers import as_number
from scheduler_core.model.text import plain_text

CARD_SEPARATOR = "|"  # between the models or sizes of a node whose cards differ

_NO_GPU = UNKNOWN_TEXTS | {"none", "no", "0", "false", "(null)", "no gpu", "cpu only"}
_LARGEST_CARD_GIB = 300
_BETWEEN_MODELS = re.compile(r"[,;+&|]| / |(?<=\w)[ /](?=\d{1,2}(?:x| [x×] |×) ?[a-z])| and ", re.IGNORECASE)
_COUNTED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<count>\d{1,3}|\d{5,9})(?: ?[×*] ?| x |x ?| x(?=[a-z]\d))(?P<model>\S.*)",
        r"(?P<model>(?!.*(?:pci-?e|gen ?\d) ?[\d.]* \(?x ?16).+?)"  # those are lanes
        r"(?: ?[×*]| x|(?<=\d)x| ?\([x×]) ?(?P<count>\d{1,3})\)?",
        r"(?P<model>.+?) ?\((?P<count>\d{1,3}) ?[x×]\)",
        r"\((?P<count>\d{1,2})\) ?(?P<model>\S.*)",
        r"(?:gpu:)?(?:(?P<model>[a-z][\w .-]*):|(?<=gpu:)) ?(?P<count>\d{1,3})(?:\(S:[\d-]+\))?",  # Slurm and SkyPilot
    )
]
_NUMBER_FIRST = re.compile(r"(?P<count>\d{1,2}) (?P<model>.+)")
# A GPU's maker also puts its name on these.
_NOT_A_CARD = re.compile(r"\b(?:[dhemo]gx\w*|nuc\w*|xeon|core|epyc|ryzen|threadripper|server|system)\b", re.IGNORECASE)
# Servers are numbered like cards, as the Cisco UCS B200 is, but their names start with their own maker or line.
_STARTS_AS_CARD = re.compile(
    r"^(?:[a-z]*-?\d|(?:amd|intel|[dh]gx|grid|arc|gaudi|titan|rx|mi)\b)|nvidia|tesla|quadro|geforce|[rg]tx|radeon|instinct",
    re.IGNORECASE,
)
_ANONYMOUS_MODEL = re.compile(r"G\d")  # as the openb trace hides some

Value = TypeVar("Value")


def card_models(record: Record, most: int) -> tuple[str, ...]:
    """One for each card, empty where the model is unknown."""
    counted, described = _counted_in(record, "gpus", most), _counted_in(record, "gpu_model", most)
    count = _count(record, most) if counted is None else len(counted)
    if described is not None and count not in (None, len(described)):
        raise _disagreement(record)
    if described is None and count is None:
        _refuse_uncounted(record)
    if not (count := len(described) if described else count):
        return ()
    if not counted or not any(counted):
        return described or _named(record, count)
    if not (_is_given(record, "gpu_model") and _is_about_cards(record)):
        return counted
    # Both cells name the cards. The one that states their size says more.
    models = described or _named(record, count)
    if any(models) and {gpu_name(it).family for it in models} != {gpu_name(it).family for it in counted}:
        raise _disagreement(record)
    return models if gpu_name(models[0]).memory_gib else counted


def card_sizes_gib(record: Record, models: tuple[str, ...]) -> tuple[float | None, ...]:
    if not models:
        return ()
    sizes = _each(record, "gpu_memory_gib", len(models), record.checked_number)
    if not any(sizes) and (total := record.number("all_cards_memory_gib")):
        return _shares_of(record, total, models)
    if not (size := sizes[0]) or record.columns["gpu_memory_gib"].heading == "gpu_memory_gib":
        return sizes
    family, _, named_gib = gpu_name(models[0])
    is_possible = can_have(family, nominal_gib(size * 1024))
    if len(models) > 1 and (not is_possible or size > _LARGEST_CARD_GIB or size == (named_gib or 0) * len(models)):
        ask = "Choose whether the column has the memory of one card or of all"
        record.doubt("gpu_memory_gib", f"looks like the sum over {len(models)} cards", "Give one card's memory", ask)
    elif not is_possible:
        fix = 'Give the card\'s own memory, or name the column "gpu_memory_gib" if this is right'
        ask = "If it is right, choose the column's unit"
        record.doubt("gpu_memory_gib", f"is not what one {family} has", fix, ask)
    return sizes


def _shares_of(record: Record, total_gib: float, models: tuple[str, ...]) -> tuple[float, ...]:
    if len(set(models)) > 1:
        raise record.fault("all_cards_memory_gib", "cannot be divided among cards of different models")
    family, size_gib = gpu_name(models[0]).family, total_gib / len(models)
    if not can_have(family, nominal_gib(size_gib * 1024)):
        problem = f"is not what {len(models)} × {family} have"
        record.doubt("all_cards_memory_gib", problem, "Give one card's memory", "Choose again what the column is")
    return (size_gib,) * len(models)


def _disagreement(record: Record) -> InvalidInput:
    return record.fault(
        "gpu_model", f"does not agree with {quote(record.raw('gpus'))} in {_counts(record)}", beside="gpus"
    )


def _named(record: Record, count: int) -> tuple[str, ...]:
    texts = _each(record, "gpu_model", count, record.checked_text)
    models = {text: _model(record, text or "") for text in set(texts)}
    return tuple(map(models.__getitem__, texts))


def _counts(record: Record) -> str:
    return f"the column {quote(record.columns['gpus'].heading if 'gpus' in record.columns else 'gpus')}"


def _is_given(record: Record, field: str) -> bool:
    return bool(value := record.raw(field)) and plain_text(str(value)).lower() not in _NO_GPU


def _count(record: Record, most: int) -> int | None:
    if isinstance(value := record.raw("gpus"), str) and not value.isdigit():
        if (text := plain_text(value).lower()) in _NO_GPU - UNKNOWN_TEXTS:
            return 0
        if _names_a_gpu(text) and as_number(text) is None:
            fix = 'Write it like 2x A100, or name this column "gpu_model"'
            ask = "Write it like 2x A100, or choose the column that counts them"
            raise record.fault("gpus", "does not say how many cards", fix, ask)
    return _within_limit(record, "gpus", count, most) if (count := record.count("gpus")) else count


def _within_limit(record: Record, field: str, count: int, most: int) -> int:
    if count > most:
        raise record.fault(field, f"is more than the limit of {most} cards on a node")
    return count


def _refuse_uncounted(record: Record) -> None:
    for field in ("gpu_model", "gpu_memory_gib"):
        if _is_given(record, field) and (field != "gpu_model" or _is_about_cards(record)):
            ask = "" if "gpus" in record.columns else "Choose the column that counts them, or ignore this one"
            problem = f"needs its number of cards in {_counts(record)}"
            raise record.fault(field, problem, "Write 0 there for none", ask)


def _counted_in(record: Record, field: str, most: int) -> tuple[str, ...] | None:
    """The model of each card, if the cell counts them."""
    if not isinstance(value := record.raw(field), str) or value.isdigit():
        return None
    if field == "gpu_model" and not _is_about_cards(record):
        return None
    try:
        groups = _groups(plain_text(value))
    except ValueError:
        raise record.fault(field, "does not say how many of each model. Write it like 2x A100, 1x T4") from None
    if not groups:
        return None
    for count, model in groups:
        if re.search(r"(?i)\bor\b", model):
            raise record.fault(field, "offers a choice of cards. Write those that the node has")
        if count > 1 and (re.search(r"(?i)\btotal\b", model) or (gpu_name(model).memory_gib or 0) > _LARGEST_CARD_GIB):
            raise record.fault(field, f"looks like the sum over {count} cards. Give one card's memory")
    _within_limit(record, field, sum(count for count, _ in groups), most)
    return tuple(card for count, model in groups for card in [record.checked_text(field, model)] * count)


@lru_cache(maxsize=1024)
def _groups(text: str) -> tuple[tuple[int, str], ...]:
    """Each count with its model. A ValueError if one of several models has no count."""
    groups: list[tuple[int, str]] = []
    uncounted = set()
    if len(text) > 1000:
        return ()
    for part in filter(None, map(str.strip, _BETWEEN_MODELS.split(text.replace("\n", ";")))):
        if group := _group(part):
            groups.append(group)
        elif _names_a_gpu(part) and re.search(r"\d", gpu_name(part).family):
            uncounted.add(gpu_name(part).family)
        elif groups:  # a remark, as in "4x A100, 80 GB"
            groups[-1] = groups[-1][0], f"{groups[-1][1]} {part}".strip()
    # The PCI database lists in brackets all that one chip was sold as.
    if (groups and uncounted) or (len(uncounted) > 1 and not re.search(r"[|[]| / ", text)):
        raise ValueError(text)
    return tuple(groups)


def _group(text: str) -> tuple[int, str] | None:
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _COUNTED)), None)
    is_marked, found = bool(found), found or _NUMBER_FIRST.fullmatch(text)
    if not found:
        return None
    model = re.sub(r"(?i)(?:^| )(?:gpus?|cards?)$| each\b|[()](?=\d|$)", "", found["model"] or "").strip()
    return (int(found["count"]), model) if is_marked or not model or _names_a_gpu(model) else None


def _names_a_gpu(text: str) -> bool:
    name = gpu_name(text[:200])
    return bool(name.vendor) and not _NOT_A_CARD.search(name.family)


def _is_about_cards(record: Record) -> bool:
    """A heading such as "Model" does not say of what, so only its value can."""
    if not (column := record.columns["gpu_model"]).is_vague or "model" not in column.heading.lower():
        return True
    first = plain_text(str(record.raw("gpu_model")).partition(CARD_SEPARATOR)[0])
    counted = _group(_BETWEEN_MODELS.split(first[:200])[0].strip())
    model = counted[1] if counted else first
    return (_names_a_gpu(model) and bool(_STARTS_AS_CARD.search(model))) or bool(_ANONYMOUS_MODEL.fullmatch(first))


def _model(record: Record, text: str) -> str:
    if text.lower() in UNKNOWN_TEXTS:
        return ""
    if not _is_about_cards(record):
        fix = 'Name the column "gpu_model" if it is the cards\', and "server model" if not'
        problem = "is no GPU that Nodeyard knows, and may be the server's model"
        raise record.fault("gpu_model", problem, fix, "Say what the column is")
    # "GPU" beside a count may only say whether there is one.
    says_whether = record.columns["gpu_model"].is_vague and re.fullmatch(r"(?i)y|yes|true|x|\d{1,2}", text)
    return "" if says_whether else text


def _each(record: Record, field: str, count: int, read: Callable[[str, object], Value]) -> tuple[Value | None, ...]:
    value = record.raw(field)
    if not isinstance(value, str) or CARD_SEPARATOR not in value:
        return (None if value is None else read(field, value),) * count
    if value.count(CARD_SEPARATOR) + 1 != count:
        raise record.fault(field, f"must be one value, or one for each of the node's cards ({count})")
    return tuple(read(field, part) for part in value.split(CARD_SEPARATOR))
