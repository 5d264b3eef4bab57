from dashboard.background.registry import Queue, Task, Work
from dashboard.background.shares import Shares, Turn

RECONCILE, WATCH = Task("reconcile", Queue.MACHINES, print, list), Task("watch", Queue.READINGS, print, list)


def enter(shares, task, source, keys):
    return [turn for key in keys if shares.enter(turn := Turn(task, Work(f"{source}{key}", source)))]


def test_readings_of_any_number_of_slow_sources_leave_half_to_launches():
    shares = Shares(32)
    assert sum(len(enter(shares, WATCH, f"s{number}", range(9))) for number in range(20)) == 16
    assert len(enter(shares, RECONCILE, "s0", range(9))) == 2


def test_sources_take_turns_and_the_oldest_of_each_is_first():
    shares = Shares(2)
    [running] = enter(shares, WATCH, "a", range(3)) + enter(shares, WATCH, "b", range(2))
    order = []
    while running:
        order.append(running.work.key)
        shares.leave(running)
        running = shares.next_turn()
        assert not running or shares.enter(running)
    assert (order, shares.names()) == (["a0", "a1", "b0", "a2", "b1"], set())


def test_a_key_that_is_asked_for_while_it_runs_runs_once_more():
    shares = Shares()
    [running] = enter(shares, RECONCILE, "a", [0, 0, 0])
    assert shares.next_turn() is None
    shares.leave(running)
    assert [shares.next_turn(), shares.next_turn()] == [running, None]
