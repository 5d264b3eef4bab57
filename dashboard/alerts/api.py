from datetime import datetime
from typing import Any

from ninja import Query, Router, Status
from pydantic import BaseModel, Field, SecretStr

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.alerts import channels
from dashboard.alerts.models import Channel, Topic
from dashboard.base.api_puts import PutQuery, require_same_name
from dashboard.base.api_schemas import Body
from dashboard.base.paging import Listing, Window
from dashboard.base.refusals import Invalid

router = Router(tags=["Alerts"])


class ChannelChange(Body):
    name: str | None = None
    address: SecretStr | None = Field(None, description="An Apprise URL. It is never shown again")
    topics: list[Topic] = Field(list(Topic), max_length=100)


class ChannelIn(ChannelChange):
    name: str
    address: SecretStr


class ChannelOut(BaseModel):
    name: str
    scheme: str = Field(description="Of its address")
    topics: list[Topic]
    sent_at: datetime | None = Field(description="Of the last alert that arrived")
    error: str = Field(description="Why the last try failed, if it did")


class ChannelTest(BaseModel):
    ok: bool
    error: str


def _out(channel: Channel) -> ChannelOut:
    return ChannelOut.model_validate(channel, from_attributes=True)


@router.get("/alert-channels", response=Listing[ChannelOut])
def list_channels(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    require_admin(request.user)
    return window.of(Channel.objects.all(), _out)


@router.post("/alert-channels", response={201: ChannelOut})
def add_channel(request: UserRequest, body: ChannelIn) -> Status[ChannelOut]:
    require_admin(request.user)
    address = channels.sealed(body.address.get_secret_value())
    return Status(201, _out(channels.add_channel(body.name, address, body.topics)))


@router.get("/alert-channels/{name}", response=ChannelOut)
def read_channel(request: UserRequest, name: str) -> ChannelOut:
    require_admin(request.user)
    return _out(channels.channel_named(name))


@router.put("/alert-channels/{name}", response={200: ChannelOut, 201: ChannelOut})
def put_channel(request: UserRequest, name: str, body: ChannelChange, query: Query[PutQuery]) -> Status[ChannelOut]:
    """Creates or replaces it. Without `address`, the stored one stays. Without `topics`, it gets all."""
    require_admin(request.user)
    require_same_name(name, body.name)
    address = channels.sealed(body.address.get_secret_value()) if body.address else {}
    with query.writing():
        if Channel.objects.filter(name__iexact=name).exists():
            return Status(200, _out(channels.change_channel(name, address, body.topics)))
        if not address:
            raise Invalid("address: a new channel needs one.", fields=["address"])
        return Status(201, _out(channels.add_channel(name, address, body.topics)))


@router.delete("/alert-channels/{name}", response={204: None})
def delete_channel(request: UserRequest, name: str) -> Status[None]:
    require_admin(request.user)
    channels.delete_channel(name)
    return Status(204, None)


@router.post("/alert-channels/{name}/test", response=ChannelTest)
def send_test(request: UserRequest, name: str) -> ChannelTest:
    """Sends it a message, and waits up to 15 seconds for its answer."""
    require_admin(request.user)
    error = channels.send_test(name)
    return ChannelTest(ok=not error, error=error)
