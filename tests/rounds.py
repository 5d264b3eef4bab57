"""How long the random tests run. CI runs them whole; elsewhere a third keeps `make test` short."""

import os


def rounds(in_ci):
    return in_ci if os.environ.get("CI") else max(1, in_ci // 3)
