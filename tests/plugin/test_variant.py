"""The architecture page's variant, from a folder of its own."""

import re
from pathlib import Path

from nat_ctc import Translator
from nat_ctc.text.lines import read_lines
from tests.fairseq_tools import SMALL, Run, column, fairseq, in_process

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_a_variant_trains_decodes_exports_and_compares(data, tmp_path, monkeypatch):
    monkeypatch.setattr("fairseq.utils.import_user_module.memo", set(), raising=False)
    (variant := tmp_path / "my_variant").mkdir()
    (variant / "__init__.py").write_text(re.search(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])
    task = f"{data} --user-dir {variant} --task nat_translation --num-workers 0 --log-format json --max-tokens 1000"
    flags = f"--arch gated_tiny {SMALL} --gate-scale 0.3 --criterion shrinking --shrinkage 0.1 --optimizer nat_muon"
    log = fairseq("train", f"{task} {flags} --lr 0.01 --max-update 30 --save-dir {tmp_path} --distributed-world-size 1")
    run = Run(log, tmp_path / "checkpoint_last.pt", None)
    assert run.stat("train_shrinkage_loss")[0] > 0
    assert run.stat("train_source_wpb")[0] > run.stat("train_bsz")[0]
    expected = column(fairseq("generate", f"{task} --path {run.last} --beam 1"), "D")
    in_process("nat-ctc", "export", run.last, "--user-dir", variant, "--out", tmp_path / "model")
    assert Translator(tmp_path / "model").translate(read_lines(data / "text" / "test.en")) == expected
    table = in_process("nat-ctc", "compare", run.last, tmp_path / "model", "--data", data, "--user-dir", variant)
    assert table[2].split("|")[3] == table[3].split("|")[3]
