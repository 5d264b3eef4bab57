"""The request's form as the composer draws it: over a template, and with what a launch adds."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django import forms
from django.utils.datastructures import MultiValueDict

from dashboard.accounts.models import Project, User
from dashboard.catalog.controls import Ticks
from dashboard.catalog.request_form import RequestForm, ShownSection
from dashboard.composer.draft import KEY, SCRIPT, Draft
from dashboard.machines.launch import MAX_COUNT
from dashboard.search.answers import scope_for
from scheduler_core.placement.scope import Scope

_COUNT_RULE = f"Enter a whole number from 1 to {MAX_COUNT:,}."
_NODE_RULE = "The link names no node by its id. Remove the chip."


class ShownField(forms.BoundField):
    form: "ComposerForm"

    def value(self) -> Any:
        texts = [] if self.name == KEY else self.form.draft.shown.get(self.name, [])
        if isinstance(self.field, Ticks):
            return texts
        return self.field.widget.value_from_datadict(MultiValueDict({self.name: texts} if texts else {}), {}, self.name)

    def css_classes(self, extra_classes: Any = None) -> str:
        draft = self.form.draft
        looks = {
            "is-locked": self.name in draft.base.locked,
            "is-fair": self.name in draft.following and self.name in draft.given,
            "is-blocking": self.name == self.form.blocking,
        }
        return " ".join(look for look, holds in looks.items() if holds)


class ComposerForm(RequestForm):
    """Checks what the user gave, and shows it with the template's values around it."""

    bound_field_class = ShownField
    blocking = ""  # the name of the field at which the last node drops out

    count = forms.IntegerField(
        label="Machines",
        help_text="All start, or none.",
        required=False,
        min_value=1,
        max_value=MAX_COUNT,
        widget=forms.TextInput({"placeholder": "1", "inputmode": "numeric"}),
        error_messages=dict.fromkeys(["invalid", "min_value", "max_value"], _COUNT_RULE),
    )
    project = forms.ChoiceField(
        help_text="The machine belongs to it.",
        required=False,
        error_messages={"invalid_choice": "You are not in that project. Choose one of yours."},
    )
    node = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=2**53,
        widget=forms.HiddenInput,
        error_messages=dict.fromkeys(["invalid", "min_value", "max_value"], _NODE_RULE),
    )
    why = forms.CharField(label="Ask about a node", help_text="Its name, or part of it.", required=False)

    def __init__(self, draft: Draft, **options: Any) -> None:
        self.draft, self.projects = draft, _projects_of(draft.user)
        super().__init__(MultiValueDict(draft.given | {"clear": [",".join(draft.cleared)]}), **options)
        self.fields["template"].wide = False
        self["template"].help_text = "Fills in the form."
        # The browser keeps a pasted key when the form is redrawn, since the server never sends it back.
        self.fields[KEY].widget.attrs["hx-preserve"] = True
        if draft.base.hides_script:
            choice = "" if SCRIPT in draft.base.locked else " unless you give one here"
            self[SCRIPT].help_text = f"The template has its own, which runs{choice}."
        # A link may change a locked field. That one stays open, so that it can be emptied.
        for name in draft.base.locked - draft.given.keys():
            self.fields[name].widget.attrs["disabled"] = True
        self._offer_projects()

    def sections(self) -> Iterator[ShownSection]:
        first, *others = super().sections()
        yield first._replace(
            fields=[*first.fields, *(self[name] for name in ("count", "project") if name in self.fields)]
        )
        yield from others

    @property
    def machines(self) -> int:
        return int(self.cleaned_data["count"] or 1)

    @property
    def chosen_project(self) -> Project | None:
        name = self.cleaned_data.get("project")
        return next((project for project in self.projects if not name or project.name == name), None)

    @cached_property
    def scope(self) -> Scope:
        return scope_for(self.draft.user, node_id=self.cleaned_data["node"], project=self.chosen_project)

    def keyless_document(self) -> dict[str, Any]:
        document = self.document()
        if document.get("machine", {}).pop(KEY, None) and not document["machine"]:
            del document["machine"]
        return document

    def _offer_projects(self) -> None:
        if len(self.projects) < 2:
            del self.fields["project"]
            return
        field, asked = self.fields["project"], self["project"].value()
        usual, *others = (project.name for project in self.projects)
        field.choices = [(usual if asked == usual else "", usual), *((name, name) for name in others)]


def _projects_of(user: User) -> list[Project]:
    """The one that a launch takes unasked comes first."""
    projects = Project.objects.all() if user.is_admin else user.projects.all()
    return sorted(projects, key=lambda project: (project.name != Project.DEFAULT_NAME, project.name))
