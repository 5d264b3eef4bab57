"""The composer as a browser without JavaScript uses it."""

from functools import cached_property

from django.test.html import Element, parse_html
from django.utils.html import strip_tags


def elements(root):
    for child in root.children:
        if isinstance(child, Element):
            yield child, dict(child.attributes)
            yield from elements(child)


class Page:
    def __init__(self, client, response):
        self.client, self.response, self.html = client, response, response.content.decode()
        self.address = response.redirect_chain[-1][0] if response.redirect_chain else None
        self.text = " ".join(strip_tags(self.html).split())

    @classmethod
    def open(cls, client, query="", path="/compose/"):
        return cls(client, client.get(f"{path}?{query}", follow=True))

    @cached_property
    def _elements(self):
        return list(elements(parse_html(self.html)))

    def all(self, tag):
        return [(element, attrs) for element, attrs in self._elements if element.name == tag]

    @property
    def sent(self):
        """What submitting the form would send."""
        data = {}
        for _, attrs in self.all("input"):
            if "disabled" not in attrs and (attrs.get("type") != "checkbox" or "checked" in attrs):
                data.setdefault(attrs["name"], []).append(attrs.get("value") or ("on" if "checked" in attrs else ""))
        for element, attrs in self.all("select"):
            chosen = [option["value"] or "" for _, option in elements(element) if "selected" in option]
            data |= {} if "disabled" in attrs else {attrs["name"]: chosen or [""]}
        form = self.response.context["form"]
        for _, attrs in self.all("textarea"):
            if "disabled" not in attrs:
                data[attrs["name"]] = [(form[attrs["name"]].value() or "").replace("\n", "\r\n")]
        return data

    def value(self, name):
        return self.response.context["form"][name].value()

    def errors(self, name):
        return " ".join(self.response.context["form"].errors.get(name, []))

    def buttons(self, name):
        return [attrs.get("value") or "" for _, attrs in self.all("button") if attrs.get("name") == name]

    def submit(self, **typed):
        return Page(self.client, self.client.post("/compose/", self.sent | typed, follow=True))
