"""`nat-ctc align`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nat_ctc.cli.options import DataArgument


def align(
    data: DataArgument,
    train_links: Annotated[
        Path | None, Option(help="Your own word alignments, in Pharaoh format (i-j), for DATA/text/train.*.")
    ] = None,
    valid_links: Annotated[Path | None, Option(help="Likewise for DATA/text/valid.*.")] = None,
) -> None:
    """Add word alignments to a data folder, for the fertility model."""
    from nat_ctc_data_prep.align import align

    links = {split: path for split, path in (("train", train_links), ("valid", valid_links)) if path}
    for split, count in align(data, links)["pairs"].items():
        print(f"{split}: {count:,} pairs aligned")
