"""The `nat-ctc` command."""

import logging
import os
import signal
import sys
from typing import Annotated

import typer

from nat_ctc import __version__
from nat_ctc.cli import (
    align,
    average,
    compare,
    distill,
    export,
    finetune,
    inspect,
    lm,
    prepare,
    quickstart,
    recipe,
    score,
    serve,
    translate,
    tune,
    user_dir,
)
from nat_ctc.extras import MissingExtraError, is_slim, naming_extras

_SLIM_COMMANDS = "translate", "serve"

app = typer.Typer(
    help="Non-autoregressive machine translation with CTC.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    translate.translate,
    serve.serve,
    finetune.finetune,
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
    compare.compare,
    inspect.inspect,
    user_dir.user_dir,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nat-ctc {__version__}")
        raise typer.Exit


@app.callback()
def _before_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    if context.invoked_subcommand in _SLIM_COMMANDS:
        # The runtime has a thread for each core, and NumPy's own threads would only compete with them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Check now: otherwise a command could download or write files before one of its imports fails.
    if context.invoked_subcommand not in _SLIM_COMMANDS and is_slim():
        raise ValueError(
            f"{context.invoked_subcommand} needs the complete nat-ctc, and this is nat-ctc-slim. "
            "Run `pip uninstall nat-ctc-slim`, then `pip install .` in a checkout. See docs/slim.md."
        )


def main() -> None:
    """Run the command. Bad input and I/O errors exit with their message instead of a traceback."""
    logging.basicConfig(format="%(message)s")  # before fairseq can configure logging at INFO level
    # Exiting by an exception stops child processes and removes partial files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with naming_extras():
            app()
    except (ValueError, OSError, MissingExtraError) as error:
        sys.exit(f"nat-ctc: {error}")
