"""`nat-ctc recipe --teacher`, `finetune` and `compare`."""

import csv
import re
import shutil

import pytest
from sacrebleu import corpus_bleu

from nat_ctc import Translator
from nat_ctc.folders import read_manifest
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.recipes import commands, presets, student
from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc_data_prep import grammar
from nat_ctc_data_prep.corpus import read_pairs, write_pairs
from tests.fairseq_tools import SMALL, in_process
from tests.test_stored import STORED

PAIR = "en", "de"


def test_a_larger_budget_resumes_from_before_the_cooldown(teacher, tmp_path, monkeypatch):
    grammar.write_corpus(tmp_path, train=120, held_out=8)
    monkeypatch.setattr(commands, "run", lambda *command, log: in_process(*command, log=log))
    monkeypatch.setattr(presets, "STUDENT", f"{presets.STUDENT} {SMALL} --max-tokens 600")
    monkeypatch.setattr(student, "_SHARD_LINES", 50)
    out = tmp_path / "run"
    command = "nat-ctc", "recipe", "--teacher", teacher.best, "-s", "en", "-t", "de", "--out", out
    command += "--mono", tmp_path / "train.en", "--train", tmp_path / "valid", "--test", tmp_path / "test"
    first = in_process(*command, "--hours", 0)
    assert first[0].startswith("valid, against the teacher: BLEU") and first[1].startswith("test: BLEU")
    assert sorted(path.name for path in out.glob("data-*")) == ["data-50"]
    assert read_manifest(out / "model", "model")["config"]["label_context"] == 4
    assert in_process(*command, "--hours", 0) == first

    monkeypatch.setattr(student, "_TEACHER_TIME_SHARE", 1000)
    monkeypatch.setattr(
        student._TeacherOutput, "shard_seconds", property(lambda _: [])
    )  # whatever this machine's speed
    steady = read_checkpoint(out / "training/constant/checkpoint_last.pt")["extra_state"]["previous_training_time"]
    in_process(*command, "--hours", (2 * steady + 0.1) / 3600)
    assert (out / "data-120" / "subwords.model").read_bytes() == (out / "data-50" / "subwords.model").read_bytes()
    assert "@ 1 updates" in (out / "training" / "constant" / "log").read_text()
    assert len(list(out.glob("training/cooldown-*/tuned.pt"))) == 2
    with pytest.raises(ValueError, match="another setting of mono"):
        in_process(*command, "--mono", tmp_path / "test.en")


def test_long_paragraphs_are_split_instead_of_copied_as_their_own_translation(tmp_path):
    write_lines(tmp_path / "mono", ["A dog runs. " * 100, "", "a" * 1001, "It is. Short."])
    inputs = student.Inputs(PAIR, "teacher", None, [tmp_path / "mono"], [], None, None, [])
    assert list(inputs.sentences()) == [*["A dog runs."] * 100, "It is. Short."]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("corpus --hours 1", "--hours is for a recipe without"),
        ("--teacher t --mono m -s en -t de --scale 1", "--scale is for a recipe with a"),
        ("--teacher t -s en -t de", "--teacher with --mono"),
        ("--teacher t --mono m -s en -t pt-BR", "language codes of letters"),
    ],
)
def test_the_two_recipes_do_not_mix(flags, message):
    with pytest.raises(ValueError, match=message):
        in_process("nat-ctc", "recipe", "--out", "run", *flags.split())


def test_finetune_learns_a_word_and_keeps_the_rest(exported, data, tmp_path):
    def renamed(split):
        return [(en, de.replace("Hund", "Köter")) for en, de in read_pairs(data / "text" / split, PAIR)]

    dogs = [pair for pair in renamed("train") if "dog" in pair[0]]
    write_pairs(tmp_path / "memory", PAIR, dogs[80:])
    write_pairs(tmp_path / "valid", PAIR, dogs[:80])
    command = "nat-ctc", "finetune", "--model", exported, "--train", tmp_path / "memory", "--valid", tmp_path / "valid"
    printed = "\n".join(in_process(*command, "--strength", "1", "--out", tmp_path / "full"))
    before, after = map(float, re.findall(r"BLEU ([\d.]+)", printed))
    assert after > before
    unseen = " ".join(Translator(tmp_path / "full").translate(source for source, _ in dogs[:80]))
    assert unseen.count("Köter") > max(unseen.count("Hund"), 40)

    in_process(*command, "--out", tmp_path / "default")
    sources, references = zip(*(pair for pair in renamed("test") if "dog" not in pair[0]), strict=True)
    old, full, default = (
        corpus_bleu(Translator(model).translate(sources), [references]).score
        for model in (exported, tmp_path / "full", tmp_path / "default")
    )
    assert default > max(full, old - 1.5)
    with pytest.raises(ValueError, match="which is an input"):
        in_process(*command, "--out", exported)


@pytest.mark.parametrize("old", ["model-1", "model-2"])
def test_finetune_that_gains_nothing_leaves_the_model_as_it_was(old, tmp_path, monkeypatch):
    monkeypatch.setattr("nat_ctc.training.adapting.RATE", 0)
    flags = "--model", STORED / old, "--train", STORED / "data-1/text/train", "--minutes", 0
    in_process("nat-ctc", "finetune", *flags, "--out", tmp_path / "same")
    found = Translator(tmp_path / "same").translate(read_lines(STORED / "data-1/text/test.en"))
    assert found == list(read_lines(STORED / f"{old}.hyp"))


def test_compare_takes_every_kind_of_model(trained, teacher, exported, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trained.best, "=a|b$.pt")
    files = [word for name in ("t.md", "t.csv", "t.png") for word in ("--out", name)]
    models = "=a|b$.pt", trained.best, exported, teacher.best
    printed = in_process("nat-ctc", "compare", *models, "--data", data, "--threads", 1, *files)
    assert printed[:6] == (tmp_path / "t.md").read_text().splitlines() and printed[2].startswith(r"| =a\|b\$.pt ")
    first, same, runtime, autoregressive = csv.DictReader((tmp_path / "t.csv").open())
    found = Translator(exported).translate(read_lines(data / "text" / "test.en"))
    expected = corpus_bleu(found, [list(read_lines(data / "text" / "test.de"))]).score
    assert float(runtime["bleu"]) == pytest.approx(expected)
    assert (first["name"], first["p"], same["p"]) == ("./=a|b$.pt", "", "1.0")
    assert float(runtime["blank_share"]) == pytest.approx(float(first["blank_share"]), abs=0.02)
    assert autoregressive["path_entropy"] == "" and (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(FileExistsError):
        in_process("nat-ctc", "compare", exported, "--data", data, "--out", "t.md")
    with pytest.raises(ValueError, match="must be cpu, cuda"):
        in_process("nat-ctc", "compare", trained.best, "--data", data, "--device", "gpu")
    with pytest.raises(ValueError, match="no dev split"):
        in_process("nat-ctc", "compare", exported, "--data", data, "--split", "dev")
