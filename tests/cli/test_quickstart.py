"""The installed command, as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu

from nat_ctc.text.lines import read_lines

COMMAND = Path(sys.executable).with_name("nat-ctc")


def nat_ctc(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def test_the_quickstart_learns_scores_and_resumes_after_an_interrupt(tmp_path):
    out = tmp_path / "a [red] run"
    arguments = "quickstart", "--out", str(out), "--updates", "40"
    with subprocess.Popen([COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if line.startswith("update 30: validation"))
        assert "Another command is writing" in nat_ctc(*arguments).stderr
        first.terminate()
        assert "Traceback" not in first.stderr.read()
    result = nat_ctc(*arguments)
    assert result.returncode == 0, result.stderr
    assert re.findall(r"^\$ (\S+)", result.stderr, re.MULTILINE) == [
        "fairseq-train",
        "nat-ctc",
        "fairseq-generate",
        "sacrebleu",
    ]
    assert "update 10: validation" not in result.stderr
    assert "synthetic" in result.stdout and "a [red] run" in result.stderr
    bleu = sacrebleu.corpus_bleu(list(read_lines(out / "test.hyp")), [list(read_lines(out / "data/text/test.de"))])
    assert bleu.score > 10
    assert re.search(rf"BLEU\|nrefs:1\|case:mixed\S+ = {bleu.score:.2f}", result.stdout)
    assert (out / "model.pt").exists()
    assert "another setting of updates" in nat_ctc(*arguments[:-1], 41).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quickstart {0}/missing --out {0}/out", "There is no folder"),
        ("quickstart {0} --out {0}/out", "Name it with -s and -t"),
        ("quickstart --out {0}", "Choose another --out"),
        ("prepare -s en -t de --train {0}/missing --out {0}/out", "There is no"),
        ("prepare -s en -t pt-BR --train {0}/missing --out {0}/out", "language codes"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(tmp_path, arguments, message):
    (tmp_path / "notes.txt").touch()
    result = nat_ctc(*(word.format(tmp_path) for word in arguments.split()))
    assert result.returncode == 1
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_run_that_failed_on_its_corpus_takes_the_corrected_one(tmp_path):
    for name in ("train.en", "test.en", "test.de"):
        (tmp_path / name).write_text("One.\n")
    for lines in (2, 3):
        (tmp_path / "train.de").write_text("Eins.\n" * lines)
        assert f"train.de has {lines}" in nat_ctc("quickstart", tmp_path, "--out", tmp_path / "out").stderr


def test_user_dir():
    assert (Path(nat_ctc("user-dir").stdout.strip()) / "__init__.py").is_file()
