"""Progress on standard error: a bar in a terminal, and a line every few percent in a log."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Print paths and sentences literally: do not parse them as rich's markup, and do not wrap them.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOGGED_STEPS = 20


@contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that updates the progress. It takes the amount done, and a note to show after the unit."""
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, logged = bar.add_task(unit, total=total), 0

        def update(done: int, remark: str) -> None:
            nonlocal logged
            bar.update(task, completed=done, description=f"{unit}{remark}")
            if not console.is_terminal and (step := done * _LOGGED_STEPS // total) > logged:
                console.print(f"{done:,} of {total:,} {unit}{remark}")
                logged = step

        yield update


def track[T](items: Iterable[T], total: int, unit: str) -> Iterator[T]:
    """`items`, with their progress shown."""
    with progress(total, unit) as update:
        for done, item in enumerate(items, 1):
            yield item
            if done % 100 == 0 or done == total:
                update(done, "")
