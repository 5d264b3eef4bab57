import re

from tests.rigs.installation import ROOT


def commands_in(page):
    """Its blocks of shell commands, so that a test runs what a reader would."""
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
