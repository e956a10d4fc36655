"""`nat-ctc tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import Data


def tune(
    checkpoint: Annotated[Path, Argument(help="A checkpoint that was trained with --criterion nat_ctc.")],
    data: Data,
    arpa: Annotated[Path, Option(help="An n-gram model over the translator's subwords.")],
    beam: Annotated[int, Option(min=1, help="The beam that you will decode with.")] = 8,
) -> None:
    """Choose a language model's weight and the length bonus on the validation set, and print their flags."""
    from nat_ctc.progress import console
    from nat_ctc.recipes.tuning import tune

    weight, bonus, bleu = tune(checkpoint, data, arpa, beam)
    console.print(f"The best has BLEU {bleu:.2f}:")
    print(f"--beam {beam} --arpa-weight {weight} --length-bonus {bonus}")
