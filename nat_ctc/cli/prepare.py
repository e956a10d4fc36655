"""`nat-ctc prepare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from nat_ctc.cli.options import PATH


def prepare(
    source: Annotated[str, Option("--source-lang", "-s", help="Source language code, as in the files or their names.")],
    target: Annotated[str, Option("--target-lang", "-t", help="Target language code.")],
    train: Annotated[
        list[Path],
        Option(
            metavar=PATH,
            help="The prefix of two line-aligned files, or one TSV, CSV, JSON Lines, TMX, XLIFF or PO file. "
            "May be compressed, and repeated.",
        ),
    ],
    out: Annotated[Path, Option(help="The data folder to write.")],
    valid: Annotated[
        list[Path] | None,
        Option(
            metavar=PATH,
            help="Validation set; further ones are valid1 and so on. Default: 5% of --train, up to 1,000 sources.",
        ),
    ] = None,
    test: Annotated[list[Path] | None, Option(metavar=PATH, help="Test set; further ones are test1 and so on.")] = None,
    vocab_size: Annotated[int | None, Option(help="Maximum number of pieces. Default: grows with the corpus.")] = None,
    detokenise: Annotated[bool, Option("--detokenise", help="Undo the Moses tokeniser in all splits.")] = False,
    subwords_from: Annotated[
        Path | None, Option(help="Take the subwords of this checkpoint, exported model or data folder.")
    ] = None,
) -> None:
    """Turn raw parallel text into a fairseq data folder."""
    from nat_ctc_data_prep.prepare import prepare

    if subwords_from and vocab_size:
        raise ValueError("--subwords-from fixes the vocabulary. Leave --vocab-size out.")
    subwords = _subwords(subwords_from) if subwords_from else None
    print_manifest(prepare(out, (source, target), train, valid or (), test or (), vocab_size, detokenise, subwords))


def _subwords(path: Path) -> Any:
    from nat_ctc.text.subwords import FILE_NAME, Subwords

    if path.is_dir():
        if not (path / FILE_NAME).exists():
            raise ValueError(f"{path} has no {FILE_NAME}. Give a checkpoint, an exported model or a data folder.")
        return Subwords.load(path)
    from nat_ctc.plugin.pretrained import subwords_of

    if (subwords := subwords_of(path)) is None:
        raise ValueError(f"{path} does not hold its subwords. Give its training data folder instead.")
    return subwords


def print_manifest(manifest: dict[str, Any]) -> None:
    """Print a new data folder's numbers of pairs, dropped pairs and pieces."""
    for split, count in manifest["pairs"].items():
        print(f"{split}: {count:,} pairs")
    for reason, count in manifest["dropped"].items():
        print(f"dropped from train, {reason}: {count:,}")
    print(f"vocabulary: {manifest['vocabulary']:,} pieces")
