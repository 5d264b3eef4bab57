"""Reading the Nodes page."""

import html
import re
from urllib.parse import urlsplit


def names(page):
    return re.findall(r'class="name" href="/nodes/\d+/">([^<]*)', page)


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def row(page, name):
    return words(next(it for it in re.findall(r"<tr data-row.*?</tr>", page, re.DOTALL) if f">{name}<" in it))


def link(page, text):
    links = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page)
    return urlsplit(html.unescape(next(href for href, inside in links if words(inside) == text))).query


def chips(page):
    return [words(inside) for inside in re.findall(r'<a class="chip"[^>]*>(.*?)</a>', page)]
