from ninja import Router, Schema

from dashboard.accounts.access import UserRequest
from dashboard.accounts.models import Role, User

router = Router(tags=["Account"])


class Me(Schema):
    username: str
    role: Role


@router.get("/me", response=Me)
def me(request: UserRequest) -> User:
    """The user whose token this is."""
    return request.user
