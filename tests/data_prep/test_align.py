import shutil

import numpy as np
import pytest
from fairseq.data.indexed_dataset import MMapIndexedDataset

from nat_ctc.plugin.batches import Augmentation, Batches
from nat_ctc.plugin.config import NatTranslationConfig
from nat_ctc.plugin.fertility import load_origins
from nat_ctc.plugin.task import NatTranslationTask
from nat_ctc.text.subwords import PLACEHOLDERS, Subwords
from nat_ctc_data_prep import grammar
from nat_ctc_data_prep.align import align, fill
from nat_ctc_data_prep.corpus import read_pairs, write_pairs
from nat_ctc_data_prep.prepare import prepare


def test_unaligned_tokens_go_to_a_neighbour():
    assert fill([-1, 2, -1, 0, -1], 3) == [2, 2, 2, 0, 0]
    assert fill([-1] * 4, 2) == [0, 0, 1, 1]


def test_the_aligner_finds_the_grammars_words(data):
    subwords, origins = Subwords.load(data), MMapIndexedDataset(str(data / "alignments" / "valid"))
    links = set()
    for index, pair in enumerate(read_pairs(data / "text" / "valid", ("en", "de"))):
        source, target = (subwords.spell(ids) for ids in subwords.encode(pair))
        links |= {(source[at], piece) for at, piece in zip(origins[index], target, strict=True)}
    assert {source for source, target in links if target in (" Hund", " Katze")} == {" dog", " cat"}


@pytest.fixture
def small(tmp_path):
    pairs = [(f"{n} {a}", f"{b} ({n})") for n, (a, b) in enumerate(grammar.pairs(60), 1000)]
    write_pairs(tmp_path / "raw", ("en", "de"), [*pairs, ("", "Leer."), ("Empty.", "")])
    write_pairs(tmp_path / "valid", ("en", "de"), [("the dog", "der Hund hier"), ("", "Leer."), ("Empty.", "")])
    prepare(tmp_path / "data", ("en", "de"), [tmp_path / "raw"], [tmp_path / "valid"], vocabulary=500)
    return tmp_path / "data"


def test_fertilities_sum_to_the_target_length_also_around_placeholders(small):
    align(small, {})
    task = NatTranslationTask.setup_task(
        NatTranslationConfig(
            data=str(small),
            best_checkpoint_metric="loss",
            bf16=False,
            dataset_impl=None,
            required_seq_len_multiple=1,
            train_subset="train",
        )
    )
    for split in ("train", "valid"):
        task.load_dataset(split)
        pairs = task.dataset(split)
        batches = Batches(pairs, None, Augmentation(task.segmenter), load_origins(task.cfg, split, pairs), True)
        for batch in (batches.collater([batches[index]]) for index in range(len(pairs))):
            [source], [target], [fertilities] = batch["net_input"]["src_tokens"], batch["target"], batch["fertilities"]
            assert fertilities.sum() == len(target) - 1
            assert len(fertilities) == len(source) + 1
            assert np.isin(source, PLACEHOLDERS).any() == (split == "train")


def test_pharaoh_files(small, tmp_path):
    (links := tmp_path / "links").write_text("1-0 0-1\n\n\n")
    align(small, {"valid": links})
    subwords = Subwords.load(small)
    source, target = (np.array(subwords.word_numbers(ids)) for ids in subwords.encode(["the dog", "der Hund hier"]))
    assert source[MMapIndexedDataset(str(small / "alignments" / "valid"))[0]].tolist() == [
        [1, 0, 0][word] for word in target
    ]
    before = shutil.copytree(small / "alignments", tmp_path / "before")
    for text, message in [
        ("0-0\n", "1 lines for 3 pairs"),
        ("0-3\n\n\n", "line 1: the link 0-3 is outside its pair"),
        ("\na\n\n", "line 2 is not"),
    ]:
        links.write_text(text)
        with pytest.raises(ValueError, match=message):
            align(small, {"valid": links})
    assert (before / "valid.bin").read_bytes() == (small / "alignments" / "valid.bin").read_bytes()
