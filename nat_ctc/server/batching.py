"""Concurrent requests share batches, and short requests do not wait for long ones."""

import asyncio
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

type Work[R] = Callable[[list[str]], list[R]]

SIZE_CLASSES = 2_000, 50_000  # the maximum characters of a short and of a medium request
_QUEUE_DIVISORS = 1, 8, 32  # longer requests get only a part of the queue, so they cannot fill it
_BATCH_CHARACTERS = 16_000


def queue_full() -> HTTPException:
    """The error for a request that finds the queue full."""
    return HTTPException(429, "Slowdown: the queue is full. Try again shortly", {"Retry-After": "1"})


class _Job(NamedTuple):
    work: Work[Any]
    texts: list[str]
    size: int
    result: asyncio.Future[list[Any]]


class _Worker:
    """A thread and its queue. There is no batching delay: a batch is whatever arrived during the previous one."""

    def __init__(self) -> None:
        self.pending = 0
        self._jobs = deque[_Job]()
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    async def run[R](self, work: Work[R], texts: list[str], size: int) -> list[R]:
        job = _Job(work, texts, size, asyncio.Future())
        self._jobs.append(job)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        self.pending += 1
        try:
            return await job.result
        finally:
            self.pending -= 1

    async def _drain(self) -> None:
        while self._jobs:
            batches, size = defaultdict[Work[Any], list[_Job]](list), 0
            while self._jobs and size < _BATCH_CHARACTERS:
                job = self._jobs.popleft()
                batches[job.work].append(job)
                size += job.size
            for batch in batches.values():
                await self._run_batch(batch)

    async def _run_batch(self, batch: list[_Job]) -> None:
        texts = [text for job in batch for text in job.texts]
        try:
            results = iter(await asyncio.get_running_loop().run_in_executor(self._thread, batch[0].work, texts))
        except Exception as error:
            if len(batch) > 1:  # retry each request alone, so that only the faulty one fails
                for job in batch:
                    await self._run_batch([job])
            elif not batch[0].result.cancelled():
                batch[0].result.set_exception(error)
            return
        for job in batch:
            own = list(islice(results, len(job.texts)))
            if not job.result.cancelled():
                job.result.set_result(own)


class Batcher:
    """Runs functions from texts to results outside the event loop. Each size class of request has its own thread."""

    def __init__(self, max_queue: int) -> None:
        self._workers = [(_Worker(), max(max_queue // divisor, 1)) for divisor in _QUEUE_DIVISORS]

    async def run[R](self, work: Work[R], texts: list[str]) -> list[R]:
        """Return `work(texts)`. Concurrent requests with the same `work` are batched into one call."""
        size = sum(map(len, texts)) + len(texts) - 1  # as if joined by line feeds: empty texts count too
        worker, capacity = self._workers[bisect_left(SIZE_CLASSES, size)]
        if worker.pending >= capacity:
            raise queue_full()
        return await worker.run(work, texts, size)
