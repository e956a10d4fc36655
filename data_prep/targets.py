"""The target language as a translator writes it, for a language model to learn from."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from random import Random

from nat_ctc.folders import read_manifest
from nat_ctc.text.lines import file_blocks
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.corpus import read_pairs


def target_sentences(data: Path, more: list[Path]) -> Iterator[list[int]]:
    """The training targets with their placeholders, then the lines of `more` as they are."""
    manifest, subwords, rng = read_manifest(data, "data"), Subwords.load(data), Random(0)
    segmenter = Segmenter(subwords, manifest["source"], placeholders=True)
    pairs = read_pairs(data / "text" / "train", (manifest["source"], manifest["target"]))
    further = (ids for path in more for lines in file_blocks(path) for ids in subwords.encode(lines) if ids)
    return chain((segmenter.training_pair(source, target, rng)[1] for source, target in pairs), further)
