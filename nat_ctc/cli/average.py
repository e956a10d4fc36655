"""`nat-ctc average`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def average(
    checkpoints: Annotated[list[Path], Argument(help="Checkpoints of one run.")],
    out: Annotated[Path, Option(help="The checkpoint to write.")],
    ema: Annotated[bool, Option("--ema", help="Use the moving averages that --store-ema saved.")] = False,
) -> None:
    """Average the weights of checkpoints into a new one."""
    from nat_ctc.plugin.averaging import average

    average(checkpoints, out, ema)
