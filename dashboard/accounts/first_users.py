"""Users that commands and the first start make. None has a password until its owner sets one."""

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction

from dashboard.accounts.models import Role, User
from dashboard.base.refusals import Invalid

ADMIN_NAME = "admin"


@transaction.atomic
def ensure_user(username: str, role: str | None = None) -> User:
    """The user of this name, made with `role` if missing. An existing user is left as it is."""
    username = User.normalize_username(username.strip())
    if user := User.named(username):
        return user
    usual_role = Role.ADMIN if username.lower() == ADMIN_NAME else Role.MEMBER
    user = User(username=username, role=role or usual_role, password=make_password(None))
    try:
        user.full_clean()
    except ValidationError as error:
        raise Invalid(f"Cannot make the user “{username}”. {' '.join(error.messages)}") from error
    user.save()
    return user


def ensure_admin() -> User:
    return ensure_user(ADMIN_NAME)
