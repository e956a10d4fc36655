"""Train each method for the same number of updates, and give the models to `nat-ctc compare`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from benchmarks.harness import command, print_machine
from nat_ctc.folders import ALIGNMENTS, MANIFEST, digest
from nat_ctc.publishing import resumable_folder
from nat_ctc.recipes import commands, presets, quickstart


class Study(StrEnum):
    REGULARISERS = "regularisers"
    METHODS = "methods"
    SYSTEMS = "systems"


# Every batch holds the same sentences. CR-CTC sees half as many, twice.
PLAIN = f"{quickstart.FLAGS} --glancing 0"
CTC_VARIANTS = {
    Study.REGULARISERS: {
        "plain": "",
        "enctc": "--entropy-weight 0.2",
        "esctc": "--spacing 1.5",
        "enesctc": "--entropy-weight 0.2 --spacing 1.5",
        "label-prior": "--label-prior 0.3",
        "cr-ctc": "--consistency-weight 0.2",
    },
    Study.METHODS: {
        "plain": "",
        "deep-encoder": presets.DEEP_ENCODER,
        "cross-attention-no-positions": "--cross-attention --no-frame-positions",
        "cross-attention": "--cross-attention",
        "intermediate-ctc": "--intermediate-layers 1",
        "self-conditioning": "--self-conditioning --max-tokens 4800",
        "glancing": "--glancing 0.5",
    },
}


def ctc_models(study: Study, data: Path, distilled: Path | None, out: Path, updates: int) -> Iterator[Path]:
    """Each checkpoint has the blank penalty that is best on the validation set."""

    def tuned(checkpoint: Path) -> Path:
        return commands.tuned(data, checkpoint)[1]

    for name, flags in CTC_VARIANTS[study].items():
        yield tuned(commands.train(data, out / name, f"{PLAIN} {flags}", updates))
    if study == Study.METHODS:
        if distilled:
            yield tuned(commands.train(distilled, out / "distillation", PLAIN, updates))
        start = commands.train(data, out / "before-n-gram-matching", PLAIN, updates - updates // 10)
        flags = f"{PLAIN} {presets.NGRAM_MATCHING} --lr 0.001"
        yield tuned(commands.train(data, out / "n-gram-matching", flags, updates // 10, "--finetune-from-model", start))


def systems(data: Path, teacher: Path, out: Path, updates: int) -> Iterator[Path]:
    """Every kind of model, on batches of 80 sentences. Most fertility models start from the teacher's encoder."""

    def train(name: str, flags: str, *more: commands.Word, updates: int = updates) -> Path:
        flags = f"{quickstart.FLAGS} --batch-size 80 --max-tokens 20000 --dropout 0 {flags}"
        return commands.train(data, out / name, flags, updates, *more, "--save-interval-updates", updates)

    if not (data / ALIGNMENTS).exists():
        commands.show("nat-ctc", "align", data, log=out / "align.log")
    fertility, encoder = "--arch nat_fertility_tiny --criterion nat_fertility", ("--encoder-from", teacher)
    yield (first := train("fertility", fertility, *encoder))
    yield train("fertility-from-scratch", fertility)
    yield train("uniform-copying", f"{fertility} --uniform-copying", *encoder)
    start = "--teacher", teacher, "--finetune-from-model", first
    yield train("fertility-fine-tuned", f"{fertility} --lr 0.0005", *start, updates=updates // 10)
    yield train("fertility-ctc", "--arch nat_fertility_tiny", *encoder)
    yield commands.tuned(data, train("ctc", presets.DEEP_ENCODER))[1]
    transducer = f"--arch nat_transducer_tiny --criterion nat_transducer {presets.DEEP_ENCODER}"
    yield commands.tuned(data, train("transducer", transducer))[1]
    yield teacher


def main(
    study: Annotated[Study, Argument(help="The models to train.")],
    data: Annotated[Path, Argument(help="A data folder with a test set.")],
    out: Annotated[Path, Option(help="The folder for the run. Give it again to resume.")],
    distilled: Annotated[
        Path | None, Option(help="For methods: a folder from nat-ctc distill, to add its row.")
    ] = None,
    teacher: Annotated[
        Path | None,
        Option(help="For systems: a stock Transformer with DATA's vocabulary and the encoder of nat_fertility_tiny."),
    ] = None,
    updates: Annotated[int, Option(min=10, help="For each model.")] = 600,
) -> None:
    """Train the models of a study at tiny size, and print the table of nat-ctc compare."""
    if study != Study.SYSTEMS:
        models = ctc_models(study, data, distilled, out, updates)
    elif teacher:
        models = systems(data, teacher, out, updates)
    else:
        raise BadParameter("The systems study needs --teacher.")
    settings = {"data": digest([data / MANIFEST]), "updates": updates}
    with resumable_folder(out, "comparison", settings, results="*/*.pt"):
        table = list(commands.run("nat-ctc", "compare", *models, "--data", data, log=out / "compare.log"))
    print_machine("torch")
    print("", *table, sep="\n")


app = command(main)
if __name__ == "__main__":
    app()
