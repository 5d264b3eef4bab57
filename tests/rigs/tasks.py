"""Background work without an engine: what a sweep would start now, run in the test's own thread."""

from dashboard.background.registry import TASKS


def due(task_name):
    return [work.key for work in TASKS[task_name].find() if work.delay_seconds <= 0]


def run_due(task_name):
    while keys := due(task_name):
        TASKS[task_name].run(keys[0])
