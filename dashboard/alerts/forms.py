from typing import Any

from django import forms

from dashboard.alerts.channels import sealed
from dashboard.alerts.models import Channel, Topic
from dashboard.base.refusals import Invalid


class ChannelForm(forms.Form):
    name = forms.CharField(max_length=63, help_text="Such as lab-chat.")
    address = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="A webhook from Slack, Discord, Teams or Google Chat as it is, or an Apprise URL such as "
        "ntfys://HOST/TOPIC or jsons://HOST/PATH. It is never shown again.",
    )
    topics = forms.MultipleChoiceField(
        label="Send when", choices=Topic, initial=Topic.values, required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, channel: Channel | None, data: Any = None) -> None:
        super().__init__(data)
        if channel:
            del self.fields["name"]
            self.initial = {"topics": channel.topics}
            self.fields["address"].required = False
            self.fields["address"].help_text = f"Leave it empty to keep {channel.masked_address}"

    def clean_address(self) -> dict[str, str]:
        try:
            return sealed(address) if (address := self.cleaned_data["address"]) else {}
        except Invalid as refusal:
            raise forms.ValidationError(str(refusal)) from None
