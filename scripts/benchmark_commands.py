"""Time every command and way of decoding, on a small and a large input, each beside its peer or its floor.

The recipe is a folder from `nat-ctc recipe multi30k`.
The loss, a training step, `prepare`, the search and the runtime's engine have benchmarks of their own.
"""

import argparse
import logging
import re
import shutil
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import torch
from timing import machine, print_row, run_measured, side_by_side
from torch.utils.flop_counter import FlopCounterMode

from nat_ctc.ctc.transducer import log_likelihood
from nat_ctc.models import fused
from nat_ctc.models.fertility import FertilityConfig, FertilityTranslator
from nat_ctc.models.transducer import Transducer
from nat_ctc.models.translator import SIZES, CtcTranslator, TranslatorConfig
from nat_ctc.recipes import commands
from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc.training.fertility import FertilityObjective
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.prior import LabelPrior

TOOLS = Path(sys.executable).parent
TASK = "--user-dir", commands.user_dir(), "--task", "nat_translation"


def row(name: str, tool: str, *flags: object, stdin: Path | None = None, rounds: int = 1) -> None:
    seconds, megabytes = min(run_measured(TOOLS / tool, *flags, stdin=stdin) for _ in range(rounds))
    print_row(name, f"{seconds:.2f}", f"{megabytes:,.0f}" if megabytes else "")


def time_commands(recipe: Path, text: Path, lines: int, scratch: Path) -> None:
    data, student, model = shutil.copytree(recipe / "data", scratch / "data"), recipe / "model.pt", scratch / "model"
    sizes = {"1 line": 1, "3,000 lines": 3000, f"{lines:,} lines": lines}
    for name, count in sizes.items():
        write_lines(scratch / name, islice(cycle(read_lines(text)), count))
    one, some, _ = (scratch / name for name in sizes)
    print_row("Command", "Seconds", "Peak MB", header=True)
    for module in ("torch", "fairseq"):
        row(f"Floor: `import {module}`", "python", "-c", f"import {module}", rounds=3)
    row("`--help`", "nat-ctc", "--help", rounds=3)
    text_of = data / "text"
    row(
        "`prepare`",
        "nat-ctc",
        "prepare",
        "-s",
        "en",
        "-t",
        "de",
        "--train",
        text_of / "train",
        "--out",
        scratch / "again",
    )
    row("`align`", "nat-ctc", "align", data)
    row("`lm`", "nat-ctc", "lm", data, "--out", arpa := scratch / "lm.arpa")
    row("`export`", "nat-ctc", "export", student, "--data", data, "--out", model)
    row("`inspect`", "nat-ctc", "inspect", student, "A dog runs.", "--data", data, "--out", scratch / "a.png")
    row("`score`", "nat-ctc", "score", recipe / "test.hyp", "--reference", text_of / "test.de", "-t", "de")
    small = "-s", "en", "-t", "de", "--train", text_of / "valid", "--out", scratch / "small"
    run_measured(TOOLS / "nat-ctc", "prepare", *small)
    teacher = "--teacher", recipe / "teacher" / "checkpoint_best.pt", "--teacher-data", recipe / "teacher-data"
    row("`distill`, 1,000 lines", "nat-ctc", "distill", scratch / "small", *teacher, "--out", scratch / "distilled")
    for name in sizes:
        row(
            f"`translate`, {name}",
            "nat-ctc",
            "translate",
            "--model",
            model,
            stdin=scratch / name,
            rounds=1 + 4 * (name == "1 line"),
        )
    for name, flags in {"--beam 4": ["--beam", 4], "--jsonl": ["--jsonl"], "--arpa": ["--arpa", arpa]}.items():
        run_measured(TOOLS / "nat-ctc", "translate", "--model", model, *flags, stdin=one)  # compiles
        row(f"`translate {name}`, 3,000 lines", "nat-ctc", "translate", "--model", model, *flags, stdin=some)
    interactive = data, *TASK, "--path", student, "--buffer-size", 1000, "--max-tokens", 4000
    for name in list(sizes)[:2]:
        row(f"`fairseq-interactive`, {name}", "fairseq-interactive", *interactive, stdin=scratch / name)


def time_generation(recipe: Path, scratch: Path) -> None:
    print_row(
        "`fairseq-generate`, seconds of generation",
        "Teacher, beam 5",
        "Student, beam 5",
        "Student, greedy",
        header=True,
    )
    runs = [("teacher-data", "teacher/checkpoint_best.pt", 5), ("data", "model.pt", 5), ("data", "model.pt", 1)]
    for name, flags in {"Batch 1": ["--batch-size", 1], "4,000 tokens": ["--max-tokens", 4000]}.items():
        times = []
        for data, model, beam in runs:
            count = len(
                commands.generate(recipe / data, recipe / model, "test", scratch / "hyp", "--beam", beam, *flags)
            )
            times.append(count / float(re.findall(rb"\(([\d.]+) sentences/s", (scratch / "hyp.log").read_bytes())[-1]))
        print_row(name, *(f"{each:.2f} ({times[0] / each:.1f}x)" for each in times))


def time_steps() -> None:
    """Forward and backward. The floor is the step's matrix products at the rate of one large product."""
    shape = {"symbols": 4000, **SIZES["tiny"]}
    tokens, lengths = torch.randint(4, 4000, (64, 19)), torch.full((64,), 19)
    batch, prior = Batch(tokens, lengths, tokens, lengths, False, torch.ones_like(tokens)), LabelPrior(4000)
    ctc = CtcTranslator(TranslatorConfig(upsampling=2, **shape))
    conditioned = CtcTranslator(
        TranslatorConfig(upsampling=2, self_conditioning=True, intermediate_layers=(1,), **shape)
    )
    fertility, fertility_ctc = (FertilityTranslator(FertilityConfig(upsampling=k, **shape)) for k in (1, 2))
    transducer = Transducer(TranslatorConfig(upsampling=2, **shape))

    def transduce() -> tuple[torch.Tensor]:
        frames, _ = transducer(tokens, lengths)
        return (log_likelihood(*transducer.lattice(frames, tokens), frames.lengths, lengths).sum(),)

    options = {
        "CTC": {},
        "with glancing": {"glancing": 0.5},
        "with entropy and spacing": {"entropy_weight": 0.2, "spacing": 1.5},
        "with a label prior": {"label_prior": 0.3},
        "with consistency": {"consistency_weight": 0.2},
        "with n-gram matching": {"ngram_weight": 1},
    }
    steps = {name: partial(Objective(**each), ctc, prior, batch) for name, each in options.items()} | {
        "Self-conditioned": partial(Objective(intermediate_weight=0.3), conditioned, prior, batch),
        "Fertility": partial(FertilityObjective(label_smoothing=0.1), fertility, batch),
        "Fertility with CTC": partial(Objective(), fertility_ctc, prior, batch),
        "Transducer": transduce,
    }
    square = torch.randn(1024, 1024)
    print_row("Training step: tiny, 64 sentences of 19 tokens", "ms", "Floor, ms", "Ratio", header=True)
    for name, step in steps.items():
        with fused.stock_operations(), FlopCounterMode(display=False) as counter:
            step()[0].backward()
        ms = side_by_side({"step": lambda step=step: step()[0].backward(), "product": lambda: square @ square})
        floor = counter.get_total_flops() / (2 * 1024**3) * ms["product"]
        print_row(name, f"{ms['step']:.0f}", f"{floor:.0f}", f"{ms['step'] / floor:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--text", type=Path, required=True, help="source text that nothing was tuned on")
    parser.add_argument("--lines", type=int, default=100_000, help="the large input repeats it to so many lines")
    parser.add_argument("--only", choices=["commands", "generation", "steps"])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print(machine(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "commands": partial(time_commands, arguments.recipe, arguments.text, arguments.lines, Path(scratch)),
            "generation": partial(time_generation, arguments.recipe, Path(scratch)),
            "steps": time_steps,
        }
        for name, run in parts.items():
            if arguments.only in (None, name):
                run()


if __name__ == "__main__":
    main()
