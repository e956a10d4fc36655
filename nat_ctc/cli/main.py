"""The `nat-ctc` command."""

import sys

import typer

from nat_ctc.cli import prepare, quickstart, user_dir

app = typer.Typer(
    help="Non-autoregressive machine translation with CTC.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (quickstart.quickstart, prepare.prepare, user_dir.user_dir):
    app.command()(command)


def main() -> None:
    """Bad input and failed reads or writes end with their message, not a traceback."""
    try:
        app()
    except (ValueError, OSError) as error:
        sys.exit(f"nat-ctc: {error}")
