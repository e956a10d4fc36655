"""What earlier versions wrote still opens, with the same output. Never remake these files: add new ones."""

import shutil
from pathlib import Path

import pytest

from nat_ctc import Translator
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.runtime.kernels.instruction_sets import ONNX, supported
from nat_ctc.text.lines import read_lines
from tests.fairseq_tools import column, generate, train

STORED = Path(__file__).with_name("stored")
DATA = STORED / "data-1"
SHAPE = "--embed-dim 32 --ffn-dim 32 --attention-heads 2 --encoder-layers 1 --decoder-layers 1"


@pytest.mark.parametrize("checkpoint", sorted(STORED.glob("*.pt")), ids=lambda path: path.stem)
def test_checkpoints_translate_as_they_did(checkpoint):
    assert column(generate(DATA, checkpoint, "--beam 1"), "D") == list(read_lines(checkpoint.with_suffix(".hyp")))


@pytest.mark.parametrize("model", sorted(filter(Path.is_dir, STORED.glob("model-*"))), ids=lambda path: path.name)
@pytest.mark.parametrize("engine", [ONNX, *(each.name for each in supported())])
def test_exported_models_translate_as_they_did(model, engine, monkeypatch):
    monkeypatch.setenv("NAT_CTC_ENGINE", engine)
    found = Translator(model).translate(read_lines(DATA / "text" / "test.en"))
    assert found == list(read_lines(model.with_suffix(".hyp")))


def test_a_run_without_placeholders_resumes_without_and_fine_tunes_with_them(tmp_path):
    flags = f"--arch nat_ctc_tiny {SHAPE} --criterion nat_ctc --optimizer nat_muon --lr 0.02 --max-tokens 1000"
    shutil.copy(STORED / "checkpoint-1.pt", tmp_path / "checkpoint_last.pt")
    resumed = train(DATA, tmp_path, f"{flags} --max-update 201")
    tuned = train(DATA, tmp_path / "tuned", f"{flags} --max-update 1 --finetune-from-model {STORED}/checkpoint-1.pt")
    assert "@ 200 updates" in resumed.log
    assert [read_checkpoint(run.last)["task_state"]["placeholders"] for run in (resumed, tuned)] == [False, True]
