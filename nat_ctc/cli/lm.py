"""`nat-ctc lm`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nat_ctc.cli.options import PATH, DataArgument


def lm(
    data: DataArgument,
    out: Annotated[Path, Option(help="The ARPA file to write.")],
    order: Annotated[int, Option(min=1, max=8, help="The longest n-gram.")] = 4,
    text: Annotated[
        list[Path] | None, Option(metavar=PATH, help="Further target-language text. May be repeated.")
    ] = None,
) -> None:
    """Build an n-gram language model over the subwords of a data folder's targets."""
    from nat_ctc.publishing import new_file
    from nat_ctc.search.kneser_ney import arpa_lines, estimate
    from nat_ctc.text.lines import write_lines
    from nat_ctc.text.subwords import Subwords
    from nat_ctc_data_prep.targets import target_sentences

    with new_file(out, text or ()) as path:
        sentences, subwords = target_sentences(data, text or []), Subwords.load(data)
        orders = estimate(sentences, len(subwords), order)
        write_lines(path, arpa_lines(orders, subwords))
    print(f"{out}: " + ", ".join(f"{len(ngrams.symbols):,} {n}-grams" for n, ngrams in enumerate(orders, 1)))
