import queue

from dashboard.live import outbox


def test_a_lost_batch_is_replaced_by_the_sign_of_a_loss(monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_SECONDS", 0)
    sent = queue.Queue()

    def send(batch):
        if "lost" in batch:
            raise ConnectionError
        sent.put(batch)

    box = outbox.Outbox(send, 0, after_loss=["everything"])
    box.add(["a", "b", "a"])
    assert sent.get(timeout=30) == ["a", "b"]
    box.add(["lost"])
    assert sent.get(timeout=30) == ["everything"]
