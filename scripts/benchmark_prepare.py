"""`nat-ctc prepare` beside SentencePiece's encoder followed by fairseq-preprocess, on a corpus of any size.

Each pair joins two random pairs of the given corpus, and has a word of its own, so that none is a duplicate and
new words keep coming. The peer is given our subword model and dictionary, and cleans nothing.
"""

import argparse
import random
import shutil
import sys
from pathlib import Path

from timing import print_row, run_measured

from nat_ctc.machine import cores
from nat_ctc_data_prep.corpus import read_corpus, write_pairs

ENCODE = """
import itertools, sys, sentencepiece
model = sentencepiece.SentencePieceProcessor(sys.argv[1])
for language in ("en", "de"):
    with open(f"{sys.argv[2]}.{language}") as lines, open(f"{sys.argv[3]}.{language}", "w") as out:
        while batch := [line[:-1] for line in itertools.islice(lines, 50_000)]:
            out.writelines(" ".join(pieces) + "\\n" for pieces in model.encode(batch, out_type=str, num_threads=-1))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="English and German, as nat-ctc prepare takes it")
    parser.add_argument("--out", type=Path, required=True, help="a new scratch folder")
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 5_000_000])
    parser.add_argument("--peer-up-to", type=int, default=5_000_000, help="run the peer on no more pairs than this")
    arguments = parser.parse_args()
    out, pool, rng = arguments.out, list(read_corpus(arguments.corpus, ("en", "de"))), random.Random(0)
    out.mkdir(parents=True)

    def pair() -> tuple[str, str]:
        (a, b), (c, d) = rng.choices(pool, k=2)
        word = "".join(rng.choices("aeioulmnrst", k=int(rng.paretovariate(1)) % 8 + 3))
        return f"{a} {word} {c}", f"{b} {word} {d}"

    write_pairs(out / "valid", ("en", "de"), (pair() for _ in range(1000)))
    tools, data = Path(sys.executable).parent, out / "data"
    print_row("Pairs", "Seconds", "Peak MB", "The peer's seconds", "Ratio", header=True)
    for count in arguments.pairs:
        write_pairs(out / "raw", ("en", "de"), (pair() for _ in range(count)))
        places = "--train", out / "raw", "--valid", out / "valid", "--out", data
        seconds, megabytes = run_measured(tools / "nat-ctc", "prepare", "-s", "en", "-t", "de", *places)
        cells = "", ""
        if count <= arguments.peer_up_to:
            shutil.rmtree(out / "peer", ignore_errors=True)
            peer = run_measured(sys.executable, "-c", ENCODE, data / "subwords.model", out / "raw", out / "pieces")[0]
            flags = (
                "--srcdict",
                data / "dict.en.txt",
                "--joined-dictionary",
                "--workers",
                cores(),
                "--destdir",
                out / "peer",
            )
            peer += run_measured(
                tools / "fairseq-preprocess", "-s", "en", "-t", "de", "--trainpref", out / "pieces", *flags
            )[0]
            cells = f"{peer:.0f}", f"{peer / seconds:.1f}x"
        print_row(f"{count:,}", f"{seconds:.0f}", f"{megabytes:,.0f}", *cells)
    shutil.rmtree(out)


if __name__ == "__main__":
    main()
