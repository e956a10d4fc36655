"""Spread a stream of work over all cores, in order and in bounded memory."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from nat_ctc.machine import cores

_WORTH_A_POOL = 32  # items
_work: list[Any] = []  # in a worker, its function


def _start(function: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _work.append(function)


def _call(item: Any) -> Any:
    return _work[0](item)


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(function, items)`. Each worker has its own copy of `function`, with any state that it keeps."""
    stream = iter(items)
    first = list(islice(stream, _WORTH_A_POOL))
    if len(first) < _WORTH_A_POOL or cores() == 1:
        yield from map(function, chain(first, stream))
        return
    with multiprocessing.get_context("fork").Pool(cores(), _start, (function,)) as pool:
        pending: deque[Any] = deque()
        for item in chain(first, stream):
            pending.append(pool.apply_async(_call, (item,)))
            if len(pending) > 4 * cores():
                yield pending.popleft().get()
        yield from (result.get() for result in pending)
