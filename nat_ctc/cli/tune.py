"""`nat-ctc tune`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import Arpa, UserDir


def tune(
    checkpoint: Annotated[Path, Argument(help="A checkpoint that was trained with --criterion nat_ctc.")],
    data: Annotated[Path, Option(help="A data folder, for its validation set.")],
    out: Annotated[Path | None, Option(help="The checkpoint to write, with the best blank penalty.")] = None,
    arpa: Arpa = None,
    beam: Annotated[int | None, Option(min=1, help="The beam you will use. Default: 1, or 8 with --arpa.")] = None,
    user_dir: UserDir = None,
) -> None:
    """Tune the blank penalty on the validation set. With --arpa, tune its weight and the length bonus instead."""
    from nat_ctc.progress import console
    from nat_ctc.publishing import new_file

    if out and arpa:
        raise ValueError("A checkpoint cannot store a language model's flags. Leave out --out, or --arpa.")
    with new_file(out, [checkpoint]) if out else nullcontext() as path:
        from nat_ctc.recipes.tuning import save_with_penalty, tune_fusion, tune_penalty

        if arpa:
            (weight, bonus), scores = tune_fusion(checkpoint, data, arpa, beam := beam or 8)
            flags = f"--beam {beam} --arpa-weight {weight} --length-bonus {bonus}"
        else:
            penalty, scores = tune_penalty(checkpoint, data, beam or 1)
            flags = f"--blank-penalty {penalty}"
            if path:
                save_with_penalty(checkpoint, penalty, path)
    console.print(f"The best has {scores}:")
    print(flags)
