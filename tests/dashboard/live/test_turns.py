"""Users take turns at drawing. The fragments here draw nothing, and cost what they are told to."""

import asyncio
import queue
from contextlib import asynccontextmanager

import pytest

from dashboard.live.audience import Audience, OpenFragment
from dashboard.live.registry import FRAGMENTS, Fragment
from dashboard.live.turns import ALLOWANCE_SECONDS, SHARE, Shares, Turns
from dashboard.live.viewers import Viewer

GREEDY, MODEST = 1, 2


class Part:
    def __init__(self, turns, drawn, user_id, cpu_seconds):
        self.turns, self.drawn, self.cpu_seconds, self.may_end = turns, drawn, cpu_seconds, asyncio.Event()
        self.may_end.set()
        turns.add(self, [user_id])

    async def draw_for(self, user_id):
        await self.may_end.wait()
        self.turns.discard(self, [user_id])
        self.drawn.put_nowait(user_id)
        return [user_id], self.cpu_seconds


@asynccontextmanager
async def running_turns():
    turns = Turns()
    task = asyncio.create_task(turns.run())
    async with asyncio.timeout(30):
        yield turns
    task.cancel()


def test_a_user_who_has_used_their_allowance_gets_only_their_share():
    shares = Shares()
    shares.charge([GREEDY], ALLOWANCE_SECONDS, now=100)
    assert shares.wait_seconds(GREEDY, now=100) == 0
    shares.charge([GREEDY], 0.5, now=100)
    assert shares.wait_seconds(GREEDY, now=100) == pytest.approx(0.5 / SHARE)
    assert shares.wait_seconds(MODEST, now=100) == 0


def test_rest_saves_up_no_more_than_the_allowance():
    shares = Shares()
    shares.charge([GREEDY], 0.1, now=0)
    shares.charge([GREEDY], ALLOWANCE_SECONDS + 1, now=10_000)
    assert shares.wait_seconds(GREEDY, now=10_000) == pytest.approx(1 / SHARE)


def test_those_who_share_a_drawing_share_its_cost():
    shares = Shares()
    shares.charge(range(50), 5, now=0)
    assert shares.used_seconds(GREEDY, now=0) == pytest.approx(0.1)


def test_a_modest_user_passes_a_greedy_one_who_then_has_to_rest():
    async def scene():
        async with running_turns() as turns:
            drawn = asyncio.Queue()
            for _ in range(600):
                Part(turns, drawn, GREEDY, 100)
            for _ in range(3):
                Part(turns, drawn, MODEST, 0.01)
            order = [await drawn.get() for _ in range(4)]
            Part(turns, drawn, MODEST, 0.01)
            return [*order, await drawn.get()], drawn.empty()

    assert asyncio.run(scene()) == ([MODEST, GREEDY, MODEST, MODEST, MODEST], True)


def test_a_drawing_that_hangs_holds_up_only_its_user(monkeypatch):
    monkeypatch.setattr("dashboard.live.turns.PATIENCE_SECONDS", 0.01)

    async def scene():
        async with running_turns() as turns:
            drawn = asyncio.Queue()
            Part(turns, drawn, GREEDY, 0).may_end.clear()
            Part(turns, drawn, GREEDY, 0)
            await asyncio.sleep(0)
            Part(turns, drawn, MODEST, 0)
            return await drawn.get()

    assert asyncio.run(scene()) == MODEST


class Socket:
    def __init__(self, pk, role="member"):
        self.user_id, self.viewer, self.shown = pk, Viewer(pk, f"user-{pk}", role, frozenset()), asyncio.Queue()

    def show(self, part, html):
        self.shown.put_nowait(html)


@pytest.fixture
def audience_of(monkeypatch, transactional_db):
    """`audience_of(turns, tell, *sockets)` is that of a fragment which shows `tell(user)`."""
    monkeypatch.setattr("dashboard.live.audience.PAUSE_SECONDS", 0)

    def audience_of(turns, tell, *sockets):
        fragment = Fragment("live/problem.html", [], lambda user, params: {"problem": tell(user)})
        monkeypatch.setitem(FRAGMENTS, "telling", fragment)
        audience = Audience(OpenFragment("telling", ""), turns, lambda sockets: asyncio.sleep(0), lambda: 1)
        audience.sockets.update(sockets)
        audience.mark(sockets)
        return audience

    return audience_of


@pytest.mark.parametrize(
    ("tell", "seen"),
    [
        (lambda user: f"<{user.username}>", ["user-1", "user-1", "user-2", "user-3"]),
        (lambda user: f"{user.pk == 2}", ["False", "False", "True", "False"]),
        (lambda user: f"{user.is_admin}", ["False", "False", "False", "True"]),
    ],
)
def test_each_socket_gets_its_own_users_drawing_first(audience_of, tell, seen):
    async def scene():
        async with running_turns() as turns:
            sockets = [Socket(1), Socket(1), Socket(2), Socket(3, "admin")]
            audience_of(turns, tell, *sockets)
            return [await socket.shown.get() for socket in sockets]

    assert [words in html for words, html in zip(seen, asyncio.run(scene()), strict=True)] == [True] * 4


def test_a_change_or_a_lost_role_during_a_drawing_gets_another(audience_of):
    begun, states = queue.Queue(), queue.Queue()

    def tell(user):
        begun.put(None)
        return f"{states.get(timeout=30)} for {user.role}"

    async def scene():
        async with running_turns() as turns:
            audience = audience_of(turns, tell, socket := Socket(1, "admin"))
            await asyncio.to_thread(begun.get)
            audience.mark([socket])
            await asyncio.sleep(0.01)
            states.put("old")
            await asyncio.to_thread(begun.get)
            socket.viewer = Socket(1).viewer
            states.put("new")
            states.put("new")
            return [await socket.shown.get() for _ in range(2)]

    first, second = asyncio.run(scene())
    assert "old for admin" in first
    assert "new for member" in second
