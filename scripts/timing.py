"""What the benchmarks share: side-by-side timing, and a record of the machine."""

import contextlib
import os
import platform
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import psutil
import torch


def side_by_side(calls: dict[str, Callable[[], object]], seconds: float = 1.0) -> dict[str, float]:
    """Median milliseconds of each call. They take turns, so a change in the machine's speed touches all alike."""

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    def turn(call: Callable[[], object]) -> float:
        """A short call repeats, so that it is not charged for the caches that its rival left cold."""
        times = [timed(call)]
        while sum(times) < 50:
            times.append(timed(call))
        return statistics.median(times)

    for call in calls.values():
        timed(call)  # compiles
    rounds, deadline = [], time.perf_counter() + seconds
    while len(rounds) < 3 or time.perf_counter() < deadline:
        rounds.append([turn(call) for call in calls.values()])
    return {name: statistics.median(times) for name, times in zip(calls, zip(*rounds, strict=True), strict=True)}


def machine(device: torch.device) -> str:
    """The hardware and versions that a figure belongs to."""
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}, Triton {version('triton')}"
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(": ")[1] for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    )
    processor = f"{names[0] if names else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}, Numba {version('numba')}"


def print_row(*cells: object, header: bool = False) -> None:
    """One row of a Markdown table."""
    print(
        "\n" * header + "| " + " | ".join(map(str, cells)) + " |" + ("\n" + "|---" * len(cells) + "|") * header,
        flush=True,
    )


def run_measured(*command: object, stdin: Path | None = None) -> tuple[float, float]:
    """A command's seconds, and the peak megabytes of it and its children together. Its output is dropped."""
    with tempfile.TemporaryFile() as log, open(stdin or os.devnull, "rb") as source:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdin=source, stdout=subprocess.DEVNULL, stderr=log)
        done = threading.Event()

        def watch() -> None:
            nonlocal peak
            while not done.wait(0.1):
                with contextlib.suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    peak = max(peak, sum(each.memory_info().rss for each in (parent, *parent.children(True))))

        threading.Thread(target=watch).start()
        status = process.wait()
        seconds = time.perf_counter() - start
        done.set()
        if status:
            log.seek(0)
            raise ChildProcessError(log.read().decode()[-2000:])
    return seconds, peak / 2**20
