"""`nat-ctc recipe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import CORPUS_HELP, Mono, Source, Target


def recipe(
    corpus: Annotated[str, Argument(help=CORPUS_HELP)],
    out: Annotated[Path, Option(help="Folder for the run.")],
    preset: Annotated[str, Option(help="multi30k, iwslt14 or wmt14: take the one nearest in size.")] = "multi30k",
    mono: Mono = None,
    source: Source = None,
    target: Target = None,
    scale: Annotated[float, Option(min=0, help="Multiplies the number of updates of every stage.")] = 1.0,
) -> None:
    """From raw text to a scored student: teacher, distillation, student, fine-tuning. Run it again to resume."""
    from nat_ctc.recipes.distilled import run_recipe

    run_recipe(corpus, out, preset, mono or [], source, target, scale)
