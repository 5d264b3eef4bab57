from argparse import ArgumentParser
from typing import Any

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Role
from dashboard.accounts.tokens import make_token
from dashboard.base.commands import NodeyardCommand
from dashboard.base.transactions import writing


class Command(NodeyardCommand):
    help = "Print a new API token for a user, who is made if missing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username", metavar="USER")
        parser.add_argument(
            "--role",
            type=str.lower,
            choices=Role.values,
            help="Give the user this role. Without it, a new user is a member, and one named admin is an admin.",
        )

    def handle(self, *, username: str, role: str | None, **options: Any) -> None:
        with writing():
            token = make_token(ensure_user(username, role), "Made on the command line")
        self.stdout.write(token)
