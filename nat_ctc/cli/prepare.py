"""`nat-ctc prepare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def prepare(
    source: Annotated[str, Option("--source-lang", "-s", help="Source language code, as in the files or their names.")],
    target: Annotated[str, Option("--target-lang", "-t", help="Target language code.")],
    train: Annotated[
        list[Path],
        Option(
            help="The prefix of two line-aligned files, or one TSV, CSV, JSON Lines, TMX, XLIFF or PO file. "
            "May be compressed, and repeated."
        ),
    ],
    out: Annotated[Path, Option(help="The data folder to write.")],
    valid: Annotated[Path | None, Option(help="Validation set. Default: up to 1,000 training sources.")] = None,
    test: Annotated[Path | None, Option(help="Test set.")] = None,
    vocab_size: Annotated[int | None, Option(help="Most subword pieces. Default: grows with the corpus.")] = None,
    detokenise: Annotated[bool, Option("--detokenise", help="Undo the Moses tokeniser in all splits.")] = False,
) -> None:
    """Turn raw parallel text into a fairseq data folder."""
    from nat_ctc_data_prep.prepare import prepare

    print_facts(prepare(out, (source, target), train, valid, test, vocab_size, detokenise))


def print_facts(facts: dict[str, Any]) -> None:
    """What a new data folder holds."""
    for split, count in facts["pairs"].items():
        print(f"{split}: {count:,} pairs")
    for reason, count in facts["dropped"].items():
        print(f"dropped from train, {reason}: {count:,}")
    print(f"vocabulary: {facts['vocabulary']:,} pieces")
