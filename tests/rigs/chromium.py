"""The system's Chromium, kept to loopback."""

from tests.programs import need

NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def launch_options():
    return {
        "executable_path": need(*NAMES),
        "args": ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    }
