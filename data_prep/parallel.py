"""Spread a stream of work over all cores, in order and in bounded memory."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any

from nat_ctc.machine import cores

_MIN_ITEMS_FOR_POOL = 32
_worker_function: list[Any] = []  # holds the function to call, in a worker process


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _init_worker(function: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent process stops the workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker_function.append(function)


def _call(item: Any) -> Any:
    return _worker_function[0](item)


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(function, items)`. Each worker has its own copy of `function`, with any state that it keeps."""
    stream = iter(items)
    first = list(islice(stream, _MIN_ITEMS_FOR_POOL))
    if len(first) < _MIN_ITEMS_FOR_POOL or cores() == 1:
        yield from map(function, chain(first, stream))
        return
    pool = ProcessPoolExecutor(cores(), multiprocessing.get_context("fork"), _init_worker, (function,))
    pending = deque[Any]()
    try:
        for item in chain(first, stream):
            pending.append(pool.submit(_call, item))
            if len(pending) > 4 * cores():
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    except BrokenProcessPool:
        raise ChildProcessError(
            "A worker process was killed, perhaps for lack of memory. Run the command again."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)
