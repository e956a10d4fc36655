"""Share lines among threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from nat_ctc.text.markup import Marked

_TASK_BATCHES = 16  # a worker takes about this many batches of text at a time
_CHARACTERS_A_TOKEN = 4


def _size(line: str | Marked) -> int:
    return len(line) if isinstance(line, str) else sum(len(item) for item in line if isinstance(item, str))


class Workers:
    """Threads that last from call to call, since a GPU's libraries set themselves up anew in each thread."""

    def __init__(self, count: int, batch_tokens: int) -> None:
        self._count, self._batch = count, batch_tokens * _CHARACTERS_A_TOKEN
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process, since a forked child lacks its parent's threads

    def map[T: (str | Marked), R](self, work: Callable[[list[T], bool], list[R]], lines: Sequence[T]) -> list[R]:
        """Deal out lines of like length, so that each worker's batches are full. `work` is told if it is alone."""
        sizes, batch = list(map(_size, lines)), self._batch
        if len(lines) < 2 or (characters := sum(sizes)) < batch // 4:
            return work(list(lines), True)
        order = sorted(range(len(lines)), key=sizes.__getitem__, reverse=True)
        tasks, size = [list[T]()], 0
        for index in order:
            # Tasks shrink towards the end, so that several workers finish together.
            share = characters // (2 * self._count) if self._count > 1 else characters
            if size > min(max(share, batch // 4), _TASK_BATCHES * batch):
                tasks.append([])
                characters, size = characters - size, 0
            tasks[-1].append(lines[index])
            size += sizes[index] + 1
        if os.getpid() not in self._pools:
            self._pools.setdefault(os.getpid(), ThreadPoolExecutor(self._count))
        spread = self._pools[os.getpid()].map if self._count > 1 else map
        results: list = [None] * len(lines)
        done = (result for part in spread(work, tasks, [False] * len(tasks)) for result in part)
        for index, result in zip(order, done, strict=True):
            results[index] = result
        return results
