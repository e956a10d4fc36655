"""`nat-ctc score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def score(
    translations: Annotated[Path, Argument(help="Plain text, one translation a line.")],
    reference: Annotated[Path, Option(help="The references, as plain text.")],
    target: Annotated[str, Option("--target-lang", "-t", help="Their language, which picks the tokenizers.")],
) -> None:
    """Print cased sacreBLEU, chrF, lowercased and tokenised BLEU, and the rate of repeated words."""
    from nat_ctc.text.lines import read_lines
    from nat_ctc.text.scores import report

    print(*report(list(read_lines(translations)), list(read_lines(reference)), target), sep="\n")
