import time

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 0.2


def until(condition, what="it happens", seconds=180):
    """The first true value of `condition()`. The pauses grow, so that a short wait is short and a long one cheap."""
    deadline, pause = time.monotonic() + seconds, FIRST_PAUSE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s: {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)
    return value
