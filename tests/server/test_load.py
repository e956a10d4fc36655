"""Batches, queues and limits. Events hold the work back, so that nothing depends on timing."""

import asyncio
import copy
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from starlette.exceptions import HTTPException

from nat_ctc.server.batching import SIZE_CLASSES, Batcher

MEDIUM, LONG = ("x" * (size + 1) for size in SIZE_CLASSES)


class Work:
    """Writes texts in capitals. A call with a text that starts with x waits for `release`, and "bad" fails."""

    def __init__(self):
        self.calls, self.entered, self.release = [], threading.Event(), threading.Event()

    def __call__(self, texts):
        self.calls.append(texts)
        if any(text.startswith("x") for text in texts):
            self.entered.set()
            assert self.release.wait(60)
        if "bad" in texts:
            raise RuntimeError
        return [text.upper() for text in texts]


def run_together(batcher, *requests):
    async def gathered():
        return await asyncio.gather(*(batcher.run(*request) for request in requests), return_exceptions=True)

    return asyncio.run(gathered())


def test_waiting_requests_share_a_call():
    first, second = Work(), Work()
    results = run_together(Batcher(9), (first, ["a", "b"]), (second, ["c"]), (first, []), (first, ["d"]))
    assert results == [["A", "B"], ["C"], [], ["D"]]
    assert (first.calls, second.calls) == ([["a", "b", "d"]], [["c"]])


def test_only_the_request_at_fault_fails():
    work = Work()
    before, failed, after = run_together(Batcher(9), (work, ["a"]), (work, ["bad"]), (work, ["b"]))
    assert (before, type(failed), after) == (["A"], RuntimeError, ["B"])


def test_long_requests_neither_delay_nor_crowd_out_short_ones():
    async def scenario():
        batcher, work = Batcher(8), Work()
        held = [asyncio.create_task(batcher.run(work, [text])) for text in (MEDIUM, LONG)]
        await asyncio.to_thread(work.entered.wait)
        with pytest.raises(HTTPException, match="429"):
            await batcher.run(work, [LONG])
        assert await batcher.run(work, ["a"]) == ["A"]
        assert not any(task.done() for task in held)
        work.release.set()
        assert await asyncio.gather(*held) == [[MEDIUM.upper()], [LONG.upper()]]
        assert await batcher.run(work, [LONG]) == [LONG.upper()]

    asyncio.run(scenario())


def test_a_full_queue_answers_429_and_recovers(start, demo):
    model = copy.copy(demo)
    model.text = work = Work()
    server = start(model, max_queue=1)
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(server.translate, "x")
        assert work.entered.wait(60)
        refused, health = server.translate("a"), server.call("/health")
        work.release.set()
    assert (refused[0], health[0], held.result()) == (429, 200, (200, {"translatedText": "X"}))
    assert server.translate("bad") == (500, {"error": "Cannot translate text"})
    assert server.translate("a") == (200, {"translatedText": "A"})


def test_a_large_request_answers_413(start):
    server = start(max_bytes=100)
    body = json.dumps({"q": "A dog.", "source": "en", "target": "de"}).encode()
    assert server.call("/translate", body.ljust(100))[0] == 200
    refusal = 413, {"error": "The request is larger than 100 bytes. Send the text in parts"}
    assert server.call("/translate", body.ljust(101)) == refusal
    assert server.call("/translate", iter([body, b" " * 100])) == refusal  # chunked, so without a stated length
    with closing(server.connect()) as connection:  # the answer comes before the body
        connection.request("POST", "/translate", headers={"Content-Length": str(1 << 40)})
        assert connection.getresponse().status == 413
    with pytest.raises(HTTPError, match="413"):  # it reads nothing until it has sent all, and asks for a close
        urlopen(f"{server.url}/translate", body.ljust(1 << 24))


def test_a_stalled_upload_times_out_and_frees_its_queue_slot(start, monkeypatch):
    server = start(max_queue=1)
    with monkeypatch.context() as patch, closing(server.connect()) as connection:
        patch.setattr("nat_ctc.server.fields.UPLOAD_SECONDS", 0)
        connection.request("POST", "/translate", headers={"Content-Length": "10"})
        assert connection.getresponse().status == 408
    assert server.translate("A dog.")[0] == 200
