import re
import shutil

import pytest
from fairseq import options

from nat_ctc.folders import read_manifest
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.recipes import commands, presets
from nat_ctc.recipes.presets import Preset, Round, Stage
from nat_ctc.recipes.tuning import hill_climb
from nat_ctc.text.lines import write_lines
from nat_ctc.text.scores import Scores
from nat_ctc_data_prep import grammar
from tests.fairseq_tools import QUICK, in_process


def ngram_weight(path):
    return read_checkpoint(path)["cfg"]["criterion"]["ngram_weight"]


def sources_of(distilled):
    settings = read_manifest(distilled.with_suffix(".shards"), "distillation")["settings"]
    return {name for name in ("drafts", "teacher") if settings[name]}


def test_the_recipe_runs_every_stage_once(tmp_path, monkeypatch):
    grammar.write_corpus(tmp_path / "corpus", train=200, held_out=8)
    write_lines(tmp_path / "mono.en", ["A cat sees a cat today."])
    teacher = Stage(f"{presets.transformer(1, 1, 32, 32, 2)} --lr 0.02 --max-tokens 800", 8)
    monkeypatch.setitem(
        presets.PRESETS,
        "multi30k",
        Preset(380, 400, teacher, Stage(QUICK, 2), Stage("", 1), Stage("--ngram-weight 1", 1)),
    )
    monkeypatch.setitem(presets.SECOND_ROUNDS, "multi30k", Round(Stage("", 1), Stage("--dropout 0.25", 1)))
    validation_scores = commands.validation_scores
    monkeypatch.setattr(commands, "validation_scores", lambda _: Scores(-1, -1, 1))
    monkeypatch.setattr(Scores, "improves_on", lambda _, other: other.bleu < 100)  # these runs learn nothing
    tools = []
    monkeypatch.setattr(
        commands, "run", lambda *command, log: tools.append(command[:2]) or in_process(*command, log=log)
    )
    out = tmp_path / "run"
    arguments = "nat-ctc", "recipe", tmp_path / "corpus", "--out", out, "--mono", tmp_path / "mono.en"
    first = in_process(*arguments, log=None)
    assert len(re.findall(r"BLEU [\d.]+ (cased|lowercased)", "\n".join(first))) == 6
    for name in ("distilled", "distilled-2"):
        manifest = read_manifest(out / name, "data")
        assert manifest["pairs"]["train"] + sum(manifest["dropped"].values()) == 2 * 200 + 1
    assert [sources_of(out / name) for name in ("distilled", "distilled-2")] == [{"drafts"}, {"drafts", "teacher"}]
    assert read_checkpoint(out / "model.pt")["cfg"]["model"].dropout == 0.25
    assert read_checkpoint(out / "model.pt")["cfg"]["task"]["data"] == str(out / "data")
    assert [ngram_weight(out / name) for name in ("baseline.pt", "model.pt")] == [1, 1]
    best = out / "teacher" / "checkpoint_best.pt"
    assert validation_scores(best).bleu == pytest.approx(read_checkpoint(best)["extra_state"]["best"], abs=0.01)
    tools.clear()
    assert in_process(*arguments, log=None) == first
    assert [tool for tool, _ in tools] == ["fairseq-generate", "nat-ctc"] * 3
    monkeypatch.setattr(commands, "validation_scores", lambda _: Scores(100, 100, 1))  # a teacher that beats the drafts
    (out / "model.pt").unlink()
    for name in ("distilled", "distilled.shards", "fine-tuning"):
        shutil.rmtree(out / name)
    in_process(*arguments, log=None)
    assert sources_of(out / "distilled") == {"teacher"}
    assert read_checkpoint(out / "model.pt")["cfg"]["task"]["data"] == str(out / "distilled")
    assert ngram_weight(out / "model.pt") == 1


@pytest.mark.parametrize("preset", presets.PRESETS.values(), ids=presets.PRESETS)
def test_the_presets_flags_exist(preset):
    student = f"--criterion nat_ctc {preset.baseline.flags} {preset.student.flags} {preset.fine_tuning.flags}"
    for flags in (preset.teacher.flags, student):
        words = ["data", "--task", "nat_translation", *flags.split()]
        assert options.parse_args_and_arch(options.get_training_parser(), words).max_tokens > 0


def test_the_quickstart_keeps_ngram_matching_only_if_chrf_does_not_fall(tmp_path, monkeypatch):
    grammar.write_corpus(tmp_path / "corpus", train=100, held_out=4)
    run = commands.run
    monkeypatch.setattr(
        commands, "run", lambda *command, log: (run if command[0] == "sacrebleu" else in_process)(*command, log=log)
    )
    monkeypatch.setattr("nat_ctc.recipes.quickstart.VOCABULARY", 400)
    in_process("nat-ctc", "quickstart", tmp_path / "corpus", "--out", tmp_path / "run", "--updates", 1)
    stages = [tmp_path / "run" / name / "checkpoint_best.pt" for name in ("checkpoints", "fine-tuning")]
    assert list(map(ngram_weight, stages)) == [0, 1]
    for second, kept in [("9.3, chrF 34.1", 0), ("9.3, chrF 35.5", 1), ("8.0, chrF 36.0", 0)]:
        for stage, scores in zip(stages, ("8.6, chrF 35.5", second), strict=True):
            stage.with_name("tune.log").write_text(
                f"The best has BLEU {scores}, length ratio 1.0:\n--blank-penalty 1\n"
            )
        (model := tmp_path / "run" / "model.pt").unlink()
        commands.keep_best(tmp_path / "run" / "data", stages, model)
        assert ngram_weight(model) == kept


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        ([(10, 40, 1), (12, 41, 1), (14, 39, 1)], 1),  # more BLEU for less chrF
        ([(10, 40, 0.9), (12, 41, 0.93), (11, 42, 0.99)], 2),  # more BLEU for too few words
        ([(10, 40, 1), (11, 40, 1), (12, 40, 1)], 2),
    ],
)
def test_tuning_does_not_raise_bleu_by_cutting_sentences_short(scores, best):
    assert hill_climb(lambda at: Scores(*scores[at]), 0, lambda at: [min(at + 1, 2)])[0] == best


def test_a_recipes_batch_size_does_not_depend_on_the_number_of_gpus(tmp_path, monkeypatch):
    words = []
    monkeypatch.setattr(commands, "run", lambda *command, log: words.extend(command) or [])
    commands.train(tmp_path, tmp_path / "run", QUICK, 10)
    assert words[words.index("--distributed-world-size") + 1] == "1"
