"""`nat-ctc prepare` beside SentencePiece's encoder followed by fairseq-preprocess, on a corpus of any size."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from benchmarks.harness import ENGLISH_GERMAN, command, print_header, print_machine, print_row, run_measured
from nat_ctc.machine import cores
from nat_ctc_data_prep.corpus import Pair, read_corpus, write_pairs

ENCODE = """
import itertools, sys, sentencepiece
model = sentencepiece.SentencePieceProcessor(sys.argv[1], num_threads=int(sys.argv[4]))
for language in ("en", "de"):
    with open(f"{sys.argv[2]}.{language}") as lines, open(f"{sys.argv[3]}.{language}", "w") as out:
        while batch := [line[:-1] for line in itertools.islice(lines, 50_000)]:
            out.writelines(" ".join(pieces) + "\\n" for pieces in model.encode(batch, out_type=str))
"""


def new_pairs(corpus: list[Pair], count: int, rng: Random) -> Iterator[Pair]:
    """Each joins two random pairs around a made-up word, so that none is a duplicate and new words keep coming."""
    for _ in range(count):
        first, second = rng.choices(corpus, k=2)
        word = "".join(rng.choices("aeioulmnrst", k=int(rng.paretovariate(1)) % 8 + 3))
        yield f"{first[0]} {word} {second[0]}", f"{first[1]} {word} {second[1]}"


def peer_seconds(raw: Path, data: Path) -> float:
    """The peer is given the subword model and the dictionary of our `data`, and cleans nothing."""
    pieces = raw.with_name("pieces")
    encoding = run_measured("python", "-c", ENCODE, data / "subwords.model", raw, pieces, cores())
    flags = "-s", "en", "-t", "de", "--srcdict", data / "dict.en.txt", "--joined-dictionary", "--workers", cores()
    binarising = run_measured("fairseq-preprocess", "--trainpref", pieces, "--destdir", raw.with_name("peer"), *flags)
    return encoding.seconds + binarising.seconds


def main(
    corpus: Annotated[Path, Argument(help="English and German, as nat-ctc prepare takes it.")],
    pairs: Annotated[
        list[int] | None, Option(min=1, help="The size to make. May be repeated. Default: 10,000 and 1,000,000.")
    ] = None,
    peer_up_to: Annotated[int, Option(help="Run the peer, which is slow, on no more pairs than this.")] = 1_000_000,
) -> None:
    """Time nat-ctc prepare on corpora that are made from CORPUS, in the temporary folder."""
    print_machine("sentencepiece", "fairseq-fixed")
    pool, rng = list(read_corpus(corpus, ENGLISH_GERMAN)), Random(0)
    print_header("Pairs", "Seconds", "Peak MB", "The peer's seconds", "Speed-up")
    for count in pairs or (10_000, 1_000_000):
        with TemporaryDirectory() as scratch:
            raw, valid, data = (Path(scratch, name) for name in ("raw", "valid", "data"))
            write_pairs(raw, ENGLISH_GERMAN, new_pairs(pool, count, rng))
            write_pairs(valid, ENGLISH_GERMAN, new_pairs(pool, 1000, rng))
            flags = "-s", "en", "-t", "de", "--train", raw, "--valid", valid, "--out", data
            seconds, megabytes = run_measured("nat-ctc", "prepare", *flags)
            peer = peer_seconds(raw, data) if count <= peer_up_to else None
        cells = (f"{peer:.1f}", f"{peer / seconds:.1f}x") if peer else ("", "")
        print_row(f"{count:,}", f"{seconds:.1f}", f"{megabytes:,.0f}", *cells)


app = command(main)
if __name__ == "__main__":
    app()
