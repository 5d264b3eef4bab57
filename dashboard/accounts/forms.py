from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm

from dashboard.accounts.models import MailTopic, SshKey, User
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.ssh_keys import clean_public_key

MAX_KEYS_PER_USER = 50
NAME_LENGTH = 100


class SignInForm(AuthenticationForm):
    # One sentence for both causes, so that a stranger learns nothing of who exists.
    error_messages = AuthenticationForm.error_messages | {
        "invalid_login": "That username and password do not match, or the user is disabled."
    }

    def clean_username(self) -> str:
        typed: str = self.cleaned_data["username"]
        user = User.named(typed)
        return user.username if user else typed


def password_form(user: User, ask_for_old: bool, data: Any = None) -> "SetPasswordForm[User]":
    form = (PasswordChangeForm if ask_for_old else SetPasswordForm)(user, data)
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].label = "New password again"
    form.fields["new_password2"].help_text = ""
    for field in form.fields.values():
        field.widget.attrs.pop("autofocus", None)
    if "new_password2" in form.errors:  # both come back empty, so the user starts again at the first
        form.errors.setdefault("new_password1", form.errors.pop("new_password2"))
    return form


class SshKeyForm(forms.Form):
    public_key = forms.CharField(
        widget=forms.Textarea({"rows": 3, "spellcheck": "false", "placeholder": "ssh-ed25519 AAAA… laptop"}),
        help_text="The one line in a file such as ~/.ssh/id_ed25519.pub. Its last words become the key’s name.",
    )

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        self.user = user

    def clean_public_key(self) -> SshKey:
        pasted = self.cleaned_data["public_key"]
        if "PRIVATE KEY" in pasted:
            self.data = {}  # so that it is not written back into the page
        try:
            key, comment = clean_public_key(pasted)
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from error
        if saved := self.user.ssh_keys.filter(public_key=key).first():
            raise forms.ValidationError(f"You already saved this key, as “{saved.name}”.")
        if self.user.ssh_keys.count() >= MAX_KEYS_PER_USER:
            raise forms.ValidationError(f"You can save at most {MAX_KEYS_PER_USER} keys. Remove one first.")
        return SshKey(user=self.user, public_key=key, name=comment[:NAME_LENGTH] or key.split()[0])


class EmailForm(forms.Form):
    email = forms.EmailField(
        label="E-mail address", required=False, max_length=254, help_text="Leave it empty to get no e-mail."
    )


class MailTopicsForm(forms.Form):
    topics = forms.MultipleChoiceField(label="Mail me when", required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, user: User, data: Any = None) -> None:
        offered = [choice for choice in MailTopic.choices if user.is_admin or choice[0] != MailTopic.FLEET]
        self._offered = [topic for topic, _ in offered]
        super().__init__(data, initial={"topics": [one for one in self._offered if one not in user.unmailed_topics]})
        self.fields["topics"].choices = offered  # type: ignore[attr-defined]

    @property
    def unmailed_topics(self) -> list[str]:
        return [topic for topic in self._offered if topic not in self.cleaned_data["topics"]]


class TokenForm(forms.Form):
    name = forms.CharField(
        label="Token name", max_length=NAME_LENGTH, help_text="What will use it, so you know which one to revoke."
    )
