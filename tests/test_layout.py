import re
from collections import Counter

MOST_MODULES = 20


def test_no_folder_is_crowded(pytestconfig):
    root = pytestconfig.rootpath
    modules = Counter(
        str(path.parent.relative_to(root))
        for top in ("client", "dashboard", "scheduler_core", "tests")
        for path in (root / top).rglob("*.py")
        if path.name != "__init__.py" and path.parent.name != "migrations"
    )
    assert modules["scheduler_core/placement"]
    assert {folder: count for folder, count in modules.items() if count > MOST_MODULES} == {}


def test_no_pattern_repeats_a_group_possessively(pytestconfig):
    """Before 3.11.5, as on Debian 12, Python can match a part of one repeat too many. Use an atomic group."""
    root, possessive = pytestconfig.rootpath, re.compile(r"(?<!\\)\)(?:[*+?]|\{[0-9,]+\})\+")
    sources = [path for top in ("client", "dashboard", "scheduler_core") for path in (root / top).rglob("*.py")]
    assert [str(path.relative_to(root)) for path in sources if possessive.search(path.read_text())] == []
