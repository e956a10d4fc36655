"""`nat-ctc tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import Arpa, Data


def tune(
    checkpoint: Annotated[Path, Argument(help="A checkpoint that was trained with --criterion nat_ctc.")],
    data: Data,
    out: Annotated[Path | None, Option(help="The checkpoint to write, with the best blank penalty.")] = None,
    arpa: Arpa = None,
    beam: Annotated[int | None, Option(min=1, help="The beam you will use. Default: 1, or 8 with --arpa.")] = None,
) -> None:
    """Choose on the validation set the blank penalty or, with --arpa, a language model's flags."""
    from nat_ctc.folders import refuse_existing
    from nat_ctc.progress import console

    if out and arpa:
        raise ValueError("A checkpoint cannot store a language model's flags. Leave out --out, or --arpa.")
    if out:
        refuse_existing(out)
    from nat_ctc.recipes.tuning import save_with_penalty, tune_fusion, tune_penalty

    if arpa:
        (weight, bonus), bleu = tune_fusion(checkpoint, data, arpa, beam := beam or 8)
        flags = f"--beam {beam} --arpa-weight {weight} --length-bonus {bonus}"
    else:
        penalty, bleu = tune_penalty(checkpoint, data, beam or 1)
        flags = f"--blank-penalty {penalty}"
        if out:
            save_with_penalty(checkpoint, penalty, out)
    console.print(f"The best has BLEU {bleu:.2f}:")
    print(flags)
