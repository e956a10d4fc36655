"""What the benchmarks share: side-by-side timing, and a record of the machine."""

import platform
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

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
