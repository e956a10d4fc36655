"""A checkpoint stands alone, and a damaged one is refused."""

import zipfile
from pathlib import Path

import pytest
from fairseq.models import BaseFairseqModel

from nat_ctc import Translator
from nat_ctc.text.lines import read_lines
from tests.fairseq_tools import QUICK, column, generate, in_process, train

STORED = Path(__file__).parents[1] / "stored"


def test_a_checkpoint_outlives_its_data_folder(corpus, tmp_path):
    prepare, data = ("nat-ctc", "prepare", "-s", "en", "-t", "de", "--train"), tmp_path / "data"
    in_process(*prepare, corpus / "valid", "--test", corpus / "test", "--out", data)
    model = train(data, tmp_path, f"{QUICK} --max-update 3 --disable-validation --glossary-rate 0.5").last
    expected = column(generate(data, model, "--beam 1"), "D")
    in_process(*prepare, corpus / "test", "--out", data)
    in_process("nat-ctc", "export", model, "--out", tmp_path / "model")
    translator = Translator(tmp_path / "model")
    assert translator.translate(read_lines(corpus / "test.en")) == expected
    assert translator._segmenter.hints
    assert "drawn in" in in_process("nat-ctc", "inspect", model, "A dog.", "--out", tmp_path / "a.svg")[-1]
    tuning = f"{QUICK} --max-update 1 --disable-validation --finetune-from-model {model}"
    with pytest.raises(ValueError, match="--subwords-from"):
        train(data, tmp_path / "tuned", tuning)
    in_process(*prepare, corpus / "test", "--subwords-from", model, "--out", data)
    assert train(data, tmp_path / "tuned", tuning).last.exists()


def test_what_needs_a_data_folder_says_so(trained, tmp_path):
    with pytest.raises(ValueError, match="does not hold its subwords"):
        in_process("nat-ctc", "export", STORED / "checkpoint-2.pt", "--out", tmp_path / "model")
    with pytest.raises(ValueError, match="learnt from text"):
        in_process("nat-ctc", "export", trained.best, "--precision", "int8", "--out", tmp_path / "model")


@pytest.mark.parametrize(("damage", "message"), [("zeros", "the checksum of"), ("cut", "is truncated")])
def test_damage_is_found_by_every_way_of_loading(data, trained, tmp_path, damage, message):
    content, path = bytearray(trained.best.read_bytes()), tmp_path / "checkpoint_last.pt"
    start = max(zipfile.ZipFile(trained.best).infolist(), key=lambda entry: entry.file_size).header_offset + 1000
    content[start : start + 4096] = bytes(4096)
    path.write_bytes(content if damage == "zeros" else content[:8192])
    for load in (
        lambda: generate(data, path),
        lambda: train(data, tmp_path, f"{QUICK} --max-update 1"),
        lambda: in_process("nat-ctc", "export", path, "--out", tmp_path / "model"),
        lambda: BaseFairseqModel.from_pretrained(str(tmp_path), path.name, str(data)),
    ):
        with pytest.raises(ValueError, match=message):
            load()
