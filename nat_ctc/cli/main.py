"""The `nat-ctc` command."""

import logging
import signal
import sys

import typer

from nat_ctc.cli import (
    align,
    average,
    distill,
    export,
    inspect,
    lm,
    prepare,
    quickstart,
    recipe,
    score,
    translate,
    tune,
    user_dir,
)

app = typer.Typer(
    help="Non-autoregressive machine translation with CTC.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    translate.translate,
    quickstart.quickstart,
    recipe.recipe,
    prepare.prepare,
    align.align,
    distill.distill,
    average.average,
    lm.lm,
    tune.tune,
    export.export,
    score.score,
    inspect.inspect,
    user_dir.user_dir,
):
    app.command()(command)


def main() -> None:
    """Bad input and failed reads or writes end with their message, not a traceback."""
    logging.basicConfig(format="%(message)s")  # before fairseq sets a level that shows all its chatter
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # end children, remove partial files
    try:
        app()
    except (ValueError, OSError) as error:
        sys.exit(f"nat-ctc: {error}")
