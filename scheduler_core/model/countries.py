"""One English name for each country, whether a source or a person gives its code or another of its names."""

from functools import cache, lru_cache
from importlib.resources import files

from scheduler_core.model.text import folded

# By ISO 3166 code. The first name is the one that is shown, in place of the time zone database's.
_NAMES = {
    "AE": ("United Arab Emirates", "UAE"),
    "AT": ("Austria", "Österreich"),
    "BE": ("Belgium", "België", "Belgique"),
    "BR": ("Brazil", "Brasil"),
    "CH": ("Switzerland", "Schweiz", "Suisse"),
    "CI": ("Côte d'Ivoire", "Ivory Coast"),
    "CZ": ("Czechia",),
    "DE": ("Germany", "Deutschland"),
    "ES": ("Spain", "España"),
    "GB": ("United Kingdom", "UK", "U.K.", "Britain", "Great Britain"),
    "IT": ("Italy", "Italia"),
    "KP": ("North Korea",),
    "KR": ("South Korea", "Korea", "Republic of Korea"),
    "MM": ("Myanmar",),
    "NL": ("Netherlands", "The Netherlands", "Holland", "Nederland"),
    "RU": ("Russia", "Russian Federation"),
    "SZ": ("Eswatini",),
    "TR": ("Turkey", "Türkiye"),
    "US": ("United States", "USA", "U.S.", "U.S.A.", "United States of America"),
    "VN": ("Vietnam", "Viet Nam"),
}


@cache
def _by_spelling() -> dict[str, str]:
    table = files("tzdata.zoneinfo").joinpath("iso3166.tab").read_text("utf-8")
    names: dict[str, str] = {}
    for code, listed in (line.split("\t") for line in table.splitlines() if not line.startswith("#")):
        spellings = (*_NAMES.get(code, ()), listed.replace("&", "and"), listed, code)
        names |= dict.fromkeys(map(folded, spellings), spellings[0])
    return names


def known_country(text: str) -> str | None:
    return _by_spelling().get(folded(text).strip())


@lru_cache(maxsize=1024)
def country_name(text: str) -> str:
    """Text that names no country stays as it is."""
    return known_country(text) or text
