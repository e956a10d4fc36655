"""What the benchmarks share: their command line, timing, memory, the line about the machine, and Markdown tables.

It does not import torch, whose memory would count against the processes that do without it.
"""

import os
import platform
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, NamedTuple

import psutil
import typer

from nat_ctc import __version__
from nat_ctc.machine import cores

Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
Model = Annotated[Path | None, typer.Option(help="An exported English-German model. Default: the bundled one.")]
Seconds = Annotated[float, typer.Option(min=0, help="The least time to spend on each measurement.")]

ENGLISH_GERMAN = "en", "de"
_SHORTEST_TURN_MS = 50


def command(main: Callable[..., None]) -> typer.Typer:
    """The command line of a benchmark, made from the parameters of `main`."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    return app


def print_machine(*packages: str, device: str = "cpu") -> None:
    """The hardware that the figures belong to, and the versions of nat-ctc and of `packages`."""
    if device == "cpu":
        info = path.read_text() if (path := Path("/proc/cpuinfo")).exists() else ""
        [name, *_] = re.findall(r"model name\s*: (.*)", info) or [platform.processor() or platform.machine()]
        features = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16") if flag in info]
        hardware = [f"{name} ({', '.join(features)})" if features else name, f"{cores()} core{'s' * (cores() > 1)}"]
    else:
        import torch

        hardware = [torch.cuda.get_device_name(device)]
    software = f"Python {platform.python_version()}", f"nat-ctc {__version__}"
    print(", ".join([*hardware, *software, *(f"{name} {version(name)}" for name in packages)]), flush=True)


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|", flush=True)


def print_row(*cells: object) -> None:
    """One row of the table, at once, so that a run that is stopped keeps what it has measured."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def timed[T](call: Callable[[], T]) -> tuple[T, float]:
    """A call's result and its milliseconds, with the work that it queued on a GPU."""
    start = time.perf_counter()
    result = call()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, 1000 * (time.perf_counter() - start)


def side_by_side[K](calls: Mapping[K, Callable[[], object]], seconds: float) -> dict[K, float]:
    """Median milliseconds of each call, over at least three rounds, after one to warm up.

    The calls take turns, so a change in the machine's speed affects all alike.
    """

    def turn(call: Callable[[], object]) -> float:
        """A short call repeats, so that it is not charged for the caches that the call before it left cold."""
        times = [timed(call)[1]]
        while sum(times) < _SHORTEST_TURN_MS:
            times.append(timed(call)[1])
        return statistics.median(times)

    for call in calls.values():
        timed(call)
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < 3 or time.perf_counter() < deadline:
        rounds.append([turn(call) for call in calls.values()])
    return {name: statistics.median(times) for name, times in zip(calls, zip(*rounds, strict=True), strict=True)}


def in_new_process[T](call: Callable[[], T]) -> T:
    """Run a call that can be pickled in a new interpreter, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(call).result()


def peak_megabytes() -> float:
    """The most memory that this process has had resident. A megabyte is 10^6 bytes in every benchmark."""
    if (status := Path("/proc/self/status")).exists():  # on Linux, getrusage starts from the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # macOS counts bytes


class Cost(NamedTuple):
    """`megabytes` is the peak of a process and its children together. It is 0 if they ended before the first sample."""

    seconds: float
    megabytes: float


def run_measured(program: str, *arguments: object, stdin: Path | None = None) -> Cost:
    """Run a program of this Python environment, and drop its output."""
    words, peak = [str(Path(sys.executable).with_name(program)), *map(str, arguments)], 0
    with tempfile.TemporaryFile() as log, open(stdin or os.devnull, "rb") as source, ThreadPoolExecutor(1) as waiter:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdin=source, stdout=subprocess.DEVNULL, stderr=log)
        ended = waiter.submit(process.wait)
        while not wait([ended], timeout=0.1).done:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))))
        seconds = time.perf_counter() - start
        if ended.result():
            log.seek(0)
            raise ChildProcessError(f"{program} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return Cost(seconds, peak / 1e6)
