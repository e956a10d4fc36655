"""Target-language sentences in the form that the model outputs, for training a language model."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from random import Random

from nat_ctc.folders import read_manifest
from nat_ctc.text.augmentation import training_pair
from nat_ctc.text.lines import file_blocks
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.corpus import read_pairs


def target_sentences(data: Path, more: list[Path]) -> Iterator[list[int]]:
    """The training targets and then the sentences of `more`, all with placeholders and without tags."""
    manifest, subwords, rng = read_manifest(data, "data"), Subwords.load(data), Random(0)
    languages = manifest["source"], manifest["target"]
    segmenter, reader = Segmenter(subwords, languages, True), Segmenter(subwords, (languages[1],) * 2, True)
    pairs = read_pairs(data / "text" / "train", languages)
    split = (segments for path in more for lines in file_blocks(path) for segments in reader.split(lines))
    further = (segment.ids for segments in split for segment in segments if segment.ids)
    return chain((training_pair(segmenter, source, target, rng)[1] for source, target in pairs), further)
