from django import forms
from django.contrib.auth.forms import UsernameField
from django.template.defaultfilters import pluralize

from dashboard.accounts.models import Project, Role, User
from dashboard.base.templatetags.display import number


class ProjectsField(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Project) -> str:
        limits = [(obj.max_gpus_per_member, "for each member"), (obj.max_gpus, "in all")]
        told = [f"{number(gpus)} GPU{pluralize(gpus)} {whose}" for gpus, whose in limits if gpus is not None]
        return f"{obj.name} · {', '.join(told) or 'no GPU limit'}"


class InvitationForm(forms.Form):
    username = UsernameField(
        max_length=150, validators=[User.username_validator], help_text="Letters, digits and @ . + - _"
    )
    role = forms.ChoiceField(
        choices=Role, initial=Role.MEMBER, help_text="A viewer looks, a member also launches, an admin manages all."
    )
    projects = ProjectsField(
        Project.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        initial=lambda: Project.objects.filter(name=Project.DEFAULT_NAME),
    )
