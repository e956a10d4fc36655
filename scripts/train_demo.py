"""Train and export the bundled English-German model. Run it again to resume."""

import argparse
from pathlib import Path

from nat_ctc.recipes import commands, corpora, presets, quickstart

FLAGS = f"{quickstart.FLAGS} {presets.DEEP_ENCODER} --dropout 0 --lr 0.005 --max-tokens 3600"
VOCABULARY, UPDATES = 4000, 6000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a folder with Tatoeba's train, valid and test files")
    parser.add_argument("--out", type=Path, required=True, help="the model is left in OUT/model")
    arguments = parser.parse_args()
    out, data = arguments.out, arguments.out / "data"
    with corpora.obtain(arguments.corpus, out, "demo", "en", "de") as corpus:
        corpus.prepare(data, "--vocab-size", VOCABULARY)
        checkpoint = commands.train(data, out / "checkpoints", FLAGS, UPDATES)
        commands.show("nat-ctc", "export", checkpoint, "--data", data, "--out", out / "model", log=out / "export.log")


if __name__ == "__main__":
    main()
