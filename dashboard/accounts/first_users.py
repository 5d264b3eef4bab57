"""Users that commands and the first start make. None has a password until its owner sets one."""

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError

from dashboard.accounts.audit import record
from dashboard.accounts.models import Role, User
from dashboard.base.refusals import Invalid
from dashboard.base.transactions import writing

ADMIN_NAME = "admin"


@writing()
def ensure_user(username: str, role: str | None = None) -> User:
    """The user of this name, made if missing. A `role` also applies to a user who exists."""
    username = User.normalize_username(username.strip())
    usual_role = Role.ADMIN if username.lower() == ADMIN_NAME else Role.MEMBER
    user = User.named(username) or User(username=username, role=usual_role, password=make_password(None))
    if user.pk and role in (None, user.role):
        return user
    role_before, user.role = user.role if user.pk else None, role or user.role
    try:
        user.full_clean()
    except ValidationError as error:
        raise Invalid(f"Cannot save the user “{username}”. {' '.join(error.messages)}") from error
    user.save()
    if role_before:
        record_role_change(user, role_before)
    else:
        record("added user", user.username, detail=f"role: {user.role}")
    return user


def record_role_change(user: User, role_before: str) -> None:
    if user.role != role_before:
        record("changed user", user.username, fields=["role"], detail=f"role: {role_before} → {user.role}")


def ensure_admin() -> User:
    return ensure_user(ADMIN_NAME)
