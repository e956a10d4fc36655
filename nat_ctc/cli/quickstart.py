"""`nat-ctc quickstart`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import CORPUS_HELP, Source, Target


def quickstart(
    corpus: Annotated[str | None, Argument(help=f"{CORPUS_HELP} Default: a built-in synthetic corpus.")] = None,
    out: Annotated[Path | None, Option(help="Folder for the run. Default: runs/quickstart-CORPUS.")] = None,
    source: Source = None,
    target: Target = None,
    updates: Annotated[int | None, Option(min=1, help="CTC updates. Default: minutes' worth on two cores.")] = None,
) -> None:
    """Prepare, train, translate and score, showing each command. Run it again to resume."""
    from nat_ctc.recipes.quickstart import quickstart

    name = Path(corpus).resolve().name if corpus else "synthetic"
    quickstart(corpus, out or Path("runs", f"quickstart-{name}"), source, target, updates)
