import html
import json
import re

from django.utils.html import strip_tags


def words(page):
    return " ".join(html.unescape(strip_tags(page.text.replace("<", " <"))).split())


def drawn(page):
    """The panels of the page's chart of use, by unit and in order."""
    found = re.search(r'class="use-panels" data-figures="(.*?)"', page.text)
    return [(it["unit"], it["rows"]) for it in json.loads(html.unescape(found[1]))["panels"]] if found else []
