"""Time fairseq-generate at its default beam of 5 beside greedy decoding."""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

import torch
from timing import machine, print_row

from nat_ctc.recipes import commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    times: dict[int, list[tuple[float, float]]] = {1: [], 5: []}
    for beam in [1, 5] * arguments.rounds:
        with tempfile.TemporaryDirectory() as folder:
            start, out = time.perf_counter(), Path(folder, "out")
            count = len(commands.generate(arguments.data, arguments.checkpoint, arguments.split, out, "--beam", beam))
            rate = re.findall(rb"\(([\d.]+) sentences/s", out.with_suffix(".log").read_bytes())[-1]
            times[beam].append((time.perf_counter() - start, count / float(rate)))
    print(f"{machine(torch.device('cuda' if torch.cuda.is_available() else 'cpu'))}, {count:,} sentences")
    print_row("Seconds", "Greedy", "Beam 5", "Ratio", header=True)
    for column, name in enumerate(["Whole command", "Model and search only"]):
        greedy, searched = (statistics.median(run[column] for run in runs) for runs in times.values())
        print_row(name, f"{greedy:.2f}", f"{searched:.2f}", f"{searched / greedy:.2f}")


if __name__ == "__main__":
    main()
