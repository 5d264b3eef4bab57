"""`run FOLDER` is the machine, `warn FOLDER TEXT` tells it that it is about to end,
`authorize FOLDER` replaces its keys with standard input, `greet FOLDER` fails unless its ssh server answers,
and `probe` describes the container around it.
"""

import sys
import warnings
from pathlib import Path

from .state import KEYS, NOTICE, Spec, write_whole

warnings.simplefilter("ignore")  # our libraries' warnings would land in the user's log

# Each case imports its own modules, since most are over in a moment.
match sys.argv[1:]:
    case ["run", folder]:
        from .supervisor import supervise

        sys.exit(supervise(Path(folder)))
    case ["warn", folder, text]:
        write_whole(Path(folder, NOTICE), text)
    case ["authorize", folder]:
        write_whole(Path(folder, KEYS), sys.stdin.read())
    case ["greet", folder]:
        import socket

        with socket.create_connection(("127.0.0.1", Spec.load(Path(folder)).port), timeout=3) as connection:
            sys.exit(not connection.recv(64).startswith(b"SSH-"))
    case ["probe"]:
        from .probe import describe_container

        print(describe_container())
    case _:
        sys.exit(__doc__)
