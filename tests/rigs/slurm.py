"""What Slurm 22.05.8 printed after `submit_a_days_work` in tests/computers, and a login node that repeats it."""

import re
from pathlib import Path

from tests.programs import need

LISTINGS = {path.stem: path.read_text() for path in Path(__file__).with_name("slurm_listings").glob("*.txt")}
SUBMITTED_AT = int(re.search("StartTime=([0-9]+)", LISTINGS["jobs"])[1])  # of the first job


def login_node(lab, **listings):
    host = lab.host()
    (host.folder / "bin/awk").symlink_to(need("awk"))
    for name, text in (LISTINGS | listings).items():
        (host.folder / name).write_text(text)
    host.install("scontrol", f'for last; do :; done; exec cat "{host.folder}/$last"')
    return host


def settings_for(lab, host, **more):
    return {"host": host.name, "login": host.user.pw_name, "private_key": lab.key.read_text()} | more
