"""`nat-ctc finetune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nat_ctc.cli.options import PATH, Model


def finetune(
    train: Annotated[
        list[Path], Option(metavar=PATH, help="A translation memory or other corpus, as for prepare. May be repeated.")
    ],
    out: Annotated[Path, Option(help="The model folder to write.")],
    model: Model = None,
    valid: Annotated[
        Path | None, Option(help="Held-out pairs for early stopping and scoring. Default: 5% of --train.")
    ] = None,
    strength: Annotated[
        float,
        Option(
            min=0, max=1, help="Interpolate from the original weights (0) to the tuned ones (1). Lower forgets less."
        ),
    ] = 0.5,
    minutes: Annotated[float, Option(min=0, help="Stop after this long, even if the model is still improving.")] = 60,
) -> None:
    """Adapt an exported model to your own translations."""
    from nat_ctc.recipes.finetuning import finetune

    before, after, pairs = finetune(model, train, valid, out, strength, 60 * minutes)
    print(f"On {pairs:,} held-out pairs\nbefore: {before}\nafter:  {after}")
