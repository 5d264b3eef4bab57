"""Lists, maps and label rules as people type them. Each `show_` is read back exactly by its `read_`."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError

from scheduler_core.model.text import plain_text

_QUOTED = r'"(?>(?:[^"]|"")*)"'
_OR = r"(?i: or |\||/(?= *[a-z]))"  # but not in a slice of a card, such as A10 1/6
_ITEM = re.compile(rf'(?:{_QUOTED}|[^,;\n"])+')
_PAIR = re.compile(rf'({_QUOTED}|[^="]+) *=(.*)', re.DOTALL)
_RULE = re.compile(rf'({_QUOTED}|[^\s"=!]+)(?: *(!=|==?)| +(not[ _-]?in|in)\b)(.*)', re.IGNORECASE)
_VARIABLE = re.compile(r"(?:export\s+)?(\w+)\s*=\s*(.*)")
_APP = re.compile(rf'(?P<name>{_QUOTED}|[^"]{{1,63}}?)[\s:,;=]++(?P<port>[0-9]+)(?:[\s:,;]++(?P<command>.*))?')


def read_list(text: str) -> list[str]:
    return [_unquoted(item) for item in _items(text)]


def show_list(items: Iterable[Any]) -> str:
    return ", ".join(_quoted(str(item), ',;"') for item in items)


def read_models(text: str) -> list[str]:
    """Also `H100 or A100` and `H100/A100`."""
    return read_list(re.sub(rf"({_QUOTED})|{_OR}", lambda found: found[1] or ",", plain_text(text)))


def show_models(models: Iterable[str]) -> str:
    return ", ".join(_in_quotes(model) if re.search(_OR, model) else show_list([model]) for model in models)


def read_duration(text: str) -> str:
    """A bare number is seconds, but nobody means so few."""
    if re.fullmatch(r"[12]?\d", count := plain_text(text)):
        raise ValidationError(f"Add a unit, such as {count} min or {count} h.")
    return text


def read_ids(text: str) -> list[str]:
    """Ids hold no spaces, so spaces part them too."""
    return re.findall(r"[^\s,;]+", plain_text(text))


def read_map(text: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    for item in _items(text):
        if not (pair := _PAIR.fullmatch(item)):
            raise ValidationError(f"“{item[:40]}” is not a name and a value. Write them as team=vision, rack=a.")
        key, value = map(_unquoted, pair.groups())
        if entries.setdefault(key, value) != value:
            raise ValidationError(f"“{key[:40]}” has two values. Keep one.")
    return entries


def show_map(entries: Mapping[str, str]) -> str:
    return ", ".join("=".join((_quoted(key, ',;"='), _quoted(value, ',;"'))) for key, value in entries.items())


def read_rules(text: str) -> list[dict[str, Any]]:
    rules = []
    for number, line in enumerate(text.replace("\t", " ").splitlines(), 1):
        if not (line := plain_text(line)):
            continue
        if not (rule := _RULE.fullmatch(line)):
            raise ValidationError(f"Line {number} is not a rule such as “team in vision, speech” or “rack not in a”.")
        key, sign, words, values = rule.groups()
        if (values := values.strip()).startswith("(") and values.endswith(")"):  # as Kubernetes writes them
            values = values[1:-1]
        operator = "NOT_IN" if (sign or words).lower().startswith(("!", "not")) else "IN"
        rules.append({"key": _unquoted(key), "operator": operator, "values": read_list(values)})
    return rules


def show_rules(rules: Iterable[Mapping[str, Any]]) -> str:
    lines = []
    for rule in rules:
        key = _quoted(rule["key"], r'\s"=!')
        values = ", ".join(_quoted(value, ',;"(') for value in rule["values"])
        lines.append(f"{key} {rule['operator'].lower().replace('_', ' ')} {values}")
    return "\n".join(lines)


def read_apps(text: str) -> list[dict[str, Any]]:
    apps = []
    for line in filter(None, map(str.strip, text.splitlines())):
        found = _APP.fullmatch(line)
        apps.append({name: part for name, part in found.groupdict().items() if part} if found else {"name": line})
    return [app | {"name": _unquoted(app["name"])} for app in apps]


def show_apps(apps: Iterable[Mapping[str, Any]]) -> str:
    parts = ((_quoted(app["name"], " "), app.get("port"), app.get("command")) for app in apps)
    return "\n".join(" ".join(str(part) for part in line if part) for line in parts)


def read_env(text: str) -> dict[str, str]:
    """As a .env file has them. Values are secrets, so a message names a line by its number."""
    env: dict[str, str] = {}
    for number, line in enumerate(text.lstrip("\ufeff").split("\n"), 1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        if not (found := _VARIABLE.fullmatch(line)):
            raise ValidationError(f"Line {number} is not NAME=value. Write a line break inside double quotes as \\n.")
        name, value = found[1], _env_value(found[2])
        if env.setdefault(name, value) != value:
            raise ValidationError(f"{name[:40]} has two values. Keep one.")
    return env


def _env_value(typed: str) -> str:
    if len(typed) < 2 or typed[0] != typed[-1] or typed[0] not in "'\"":
        return typed
    with suppress(ValueError):
        return str(json.loads(typed))
    return typed[1:-1]


def show_env(env: Mapping[str, str]) -> str:
    def is_bare(value: str) -> bool:
        return value.isprintable() and value == _env_value(value.strip())

    return "\n".join(f"{name}={value if is_bare(value) else json.dumps(value)}" for name, value in env.items())


def read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValidationError(f"This is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise ValidationError("This is nested too deeply, or holds too long a number.") from None


def show_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _items(text: str) -> list[str]:
    if text.count('"') % 2:
        raise ValidationError("A double quote is not closed. Inside quotes, write one twice.")
    return [item.strip() for item in _ITEM.findall(plain_text(text)) if item.strip()]


def _quoted(text: str, special: str) -> str:
    return _in_quotes(text) if re.search(f"[{special}]", text) else text


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, text) else text
