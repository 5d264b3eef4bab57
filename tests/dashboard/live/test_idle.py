import asyncio

import redis

from dashboard import servers
from dashboard.live import topics
from dashboard.live.hub import Hub
from tests.rigs.redis_server import Redis
from tests.rigs.waiting import until


class Socket:
    session_key, user_id = "", 1

    def sign_out(self):
        pass


def test_with_no_page_open_nothing_listens_and_no_timer_is_set(settings, monkeypatch, transactional_db):
    monkeypatch.setattr("dashboard.live.hub.CLOCK_SECONDS", 0.05)

    async def visits(client):
        running, loop = asyncio.create_task((hub := Hub()).run()), asyncio.get_running_loop()
        for _ in range(2):
            hub.join(socket := Socket())
            await asyncio.to_thread(until, lambda: len(client.pubsub_channels()) == 2, "it listens to Redis")
            assert topics.listeners
            hub.leave(socket)
            await asyncio.to_thread(until, lambda: len(client.client_list()) == 1, "it leaves Redis")
            await asyncio.to_thread(until, lambda: all(timer.cancelled() for timer in loop._scheduled), "timers end")
            assert not topics.listeners
        assert not running.done()

    with Redis() as server, redis.from_url(server.url) as client:
        settings.CHANNEL_LAYERS = servers.channel_layers(server.url)
        asyncio.run(visits(client))
