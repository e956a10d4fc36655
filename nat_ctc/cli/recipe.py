"""`nat-ctc recipe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import CORPUS_HELP, PATH, Mono, Prefix, RealText, Source, Target


def recipe(
    out: Annotated[Path, Option(help="Folder for the run.")],
    corpus: Annotated[str | None, Argument(help=f"To train a teacher too: {CORPUS_HELP}")] = None,
    teacher: Annotated[str | None, Option(help="A Hugging Face model or a checkpoint, to translate --mono.")] = None,
    mono: Mono = None,
    source: Source = None,
    target: Target = None,
    train: Annotated[
        list[Path] | None, Option(metavar=PATH, help="A parallel corpus to mix in, as for prepare. May be repeated.")
    ] = None,
    valid: Annotated[Path | None, Option(help="The validation set. Default: some held-out sources.")] = None,
    test: Annotated[Path | None, Option(help="A test set to score.")] = None,
    real_text: RealText = None,
    prefix: Prefix = None,
    hours: Annotated[
        float | None,
        Option(min=0, help="Time for the teacher and for training. Default: 8. Rerun with more to continue."),
    ] = None,
    preset: Annotated[
        str | None,
        Option(help="With CORPUS: multi30k, the default, iwslt14 or wmt14. Take the nearest in corpus size."),
    ] = None,
    scale: Annotated[float | None, Option(min=0, help="With CORPUS: multiplies every stage's updates.")] = None,
) -> None:
    """Distil and score a student, from a given --teacher or one trained on CORPUS. Run it again to resume."""
    teacher_options = {"teacher": teacher, "train": train, "valid": valid, "test": test, "real-text": real_text}
    not_allowed = teacher_options | {"prefix": prefix, "hours": hours} if corpus else {"preset": preset, "scale": scale}
    if wrong := [name for name, value in not_allowed.items() if value is not None]:
        raise ValueError(f"--{wrong[0]} is for a recipe {'without' if corpus else 'with'} a CORPUS. Leave it out.")
    if corpus:
        from nat_ctc.recipes.distilled import run_recipe

        return run_recipe(
            corpus, out, preset or "multi30k", mono or [], source, target, 1.0 if scale is None else scale
        )
    if not (source and target) or bool(teacher) != bool(mono) or not (teacher or train):
        raise ValueError("Give a CORPUS; or else -s and -t, and --teacher with --mono, or --train, or all of them.")
    if not teacher and (prefix is not None or real_text):
        raise ValueError("--prefix and --real-text are for a --teacher. Leave them out.")
    from nat_ctc.recipes.student import Inputs, make_student

    inputs = Inputs((source, target), teacher, prefix, mono or [], train or [], valid, test, real_text or [])
    return make_student(inputs, out, 3600 * (8 if hours is None else hours))
