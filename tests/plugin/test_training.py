"""`fairseq-train` with the plugin."""

import math
import os
import shutil
import sys
from argparse import Namespace

import pytest
import torch
from fairseq import checkpoint_utils
from fairseq.models.transformer import TransformerModel
from torch.testing import assert_close

from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.recipes.commands import user_dir
from nat_ctc.text.lines import read_lines, write_lines
from tests.fairseq_tools import BY_BLEU, QUICK, TASK, TEACHER, Run, column, fairseq, generate, train

EVERYTHING = "--entropy-weight 0.1 --spacing 2 --label-prior 0.3 --consistency-weight 0.2 --ngram-weight 0.1"


def upsampling(run):
    return read_checkpoint(run.last)["cfg"]["model"].upsampling


def test_training_learns_logs_and_stores_its_factor(trained):
    losses = trained.stat("valid_loss")
    assert losses[-1] < losses[0]
    assert 0 < trained.stat("train_blank_share")[-1] < 0.6  # about half of the frames hold a token
    assert trained.stat("train_path_entropy")[-1] > 0
    assert upsampling(trained) == 2
    assert any((trained.last.parent / "board" / "valid").iterdir())


@pytest.mark.parametrize(
    "flags",
    [
        "--decoder-layers 0",
        f"--label-context 2 --sampled-labels 50 --self-conditioning {EVERYTHING}",
        "--cross-attention --no-frame-positions",
        "--cross-attention --intermediate-layers 0,1 --optimizer adam --lr 0.003",
        f"--self-conditioning {EVERYTHING}",
        f"--self-conditioning {EVERYTHING} --precision bf16",
        "--fp16 --fp16-no-flatten-grads --fp16-init-scale 1 --optimizer adam --lr 0.003",
    ],
)
def test_options_compose_and_survive_a_reload(data, tmp_path, flags):
    run = train(data, tmp_path, f"{QUICK} --max-update 6 --log-interval 1 --max-tokens 400 --eval-bleu {flags}")
    assert math.isfinite(run.stat("valid_loss")[0]) and run.stat("loss")[-1] < run.stat("loss")[0]
    reloaded = Run(fairseq("validate", f"{data} {TASK} --path {run.last} --max-tokens 900"), None, None)
    assert reloaded.stat("valid_loss") == pytest.approx(run.stat("valid_loss"), abs=0.01)


def test_resuming_equals_not_stopping(data, tmp_path):
    flags = f"{QUICK} {BY_BLEU} --glancing-decay 0 --label-prior 0.3 --store-ema --ema-decay 0.9"
    whole = train(data, tmp_path / "whole", f"{flags} --max-update 6")
    train(data, tmp_path / "parts", f"{flags} --max-update 3")
    resumed = train(data, tmp_path / "parts", f"{flags} --max-update 6")
    assert "@ 3 updates)" in resumed.log
    assert_close(resumed.weights, whole.weights)
    assert whole.weights["prior.mean"].std() > 0


def test_fine_tuning_keeps_the_checkpoints_factor(data, tmp_path):
    flags = f"{QUICK} --max-update 1 --disable-validation"
    first = train(data, tmp_path / "first", f"{flags} --upsampling 4")
    assert upsampling(train(data, tmp_path / "second", f"{flags} --finetune-from-model {first.last}")) == 4


def test_pairs_without_an_alignment_are_counted(data, tmp_path):
    sides = (data / "text" / f"test.{language}" for language in ("en", "de"))
    run = train(data, tmp_path, f"{QUICK} --upsampling 1 --max-epoch 1 --train-subset test --spacing 9")
    dictionary = checkpoint_utils.load_model_ensemble_and_task([str(run.last)])[2].source_dictionary
    sources, targets = (dictionary.subwords.encode(list(read_lines(path))) for path in sides)
    count = sum(len(target) > len(source) + 2 for source, target in zip(sources, targets, strict=True))
    assert count and f"{count} of 40 training pairs checked have no alignment" in run.log
    assert run.stat("train_unaligned") == [count]
    assert math.isfinite(run.stat("train_loss")[0])


def test_all_blank_output_is_validated(data, tmp_path):
    run = train(
        data, tmp_path, f"{QUICK} {BY_BLEU} --max-update 1 --blank-penalty -99 --eval-bleu-args '{{\"beam\": 1}}'"
    )
    assert 0 <= run.stat("valid_bleu")[0] < 1
    assert run.best.exists()


def test_max_tokens_counts_frames_held_heads_and_views(data, tmp_path):
    def sentences(flags):
        common = (
            f"{QUICK} --no-save --disable-validation --max-update 1 --required-batch-size-multiple 1 --curriculum 1"
        )
        return train(data, tmp_path, f"{common} --max-tokens 600 --upsampling 2 {flags}").stat("train_bsz")[0]

    for flags in ("--upsampling 4", "--self-conditioning", "--consistency-weight 0.2"):
        assert sentences(flags) == pytest.approx(sentences("") / 2, rel=0.1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bf16", "--precision bf16"),
        ("--best-checkpoint-metric bleu", "--maximize-best-checkpoint-metric"),
        ("--criterion cross_entropy", "--criterion nat_ctc"),
        ("--task translation", "--task nat_translation"),
        ("--intermediate-layers 2", "Intermediate layer 2"),
        ("--decoder-layers 0 --self-conditioning", "Self-conditioning needs"),
        ("--fp16 --fp16-no-flatten-grads", "in place of --fp16"),
        ("--glancing 2", "--glancing must be"),
        ("--attention-heads 5", "multiple of the 5 heads"),
    ],
)
def test_mistakes_are_named(data, tmp_path, flags, message):
    with pytest.raises(ValueError, match=message):
        train(data, tmp_path, f"{QUICK} --max-update 1 {flags}")


def test_a_folder_from_fairseq_preprocess(corpus, tmp_path):
    for language in ("en", "de"):
        write_lines(tmp_path / f"all.{language}", ["a <s> b </s> c", *read_lines(corpus / f"valid.{language}")])
        write_lines(tmp_path / f"valid.{language}", ["Neverseen", *read_lines(corpus / f"valid.{language}")])
    prefix, data = tmp_path / "all", tmp_path / "bin"
    fairseq("preprocess", f"-s en -t de --trainpref {prefix} --validpref {tmp_path}/valid --destdir {data}")
    run = train(
        data, tmp_path, f"{QUICK} --lr 0.005 --max-update 60 --validate-interval 99 --save-interval 99 --eval-bleu"
    )
    output = generate(data, run.last, "--gen-subset valid --post-process subword_nmt --print-alignment")
    assert run.stat("valid_bleu")[-1] > 50
    assert f"BLEU = {run.stat('valid_bleu')[-1]:.2f}" in output


def test_validation_counts_characters_for_a_target_without_spaces(data, trained, tmp_path):
    for path in data.glob("*.*"):
        shutil.copy(path, tmp_path / path.name.replace("-de.", "-ja.").replace(".de.", ".ja."))
    run = train(tmp_path, tmp_path / "run", f"{QUICK} --max-update 1 --eval-bleu --finetune-from-model {trained.last}")
    output = generate(tmp_path, run.last, "--gen-subset valid --sacrebleu-tokenizer char")
    assert f"BLEU = {run.stat('valid_bleu')[0]:.2f}" in output


def test_sentence_avg_scales_the_gradient(data, tmp_path):
    flags = f"{QUICK} --max-update 1 --no-save --disable-validation"
    tokens, sentences = (train(data, tmp_path, f"{flags} {more}") for more in ("", "--sentence-avg"))
    length = tokens.stat("train_wpb")[0] / tokens.stat("train_bsz")[0]
    assert sentences.stat("train_gnorm")[0] == pytest.approx(length * tokens.stat("train_gnorm")[0], rel=0.01)


def test_a_stock_transformer_trains_through_the_task(data, teacher):
    output = generate(data, teacher.best, "--gen-subset valid --beam 1 --max-len-b 40 --batch-size 7")
    assert len(column(output, "D")) == 40
    assert max(teacher.stat("valid_bleu")) > 10
    assert f"BLEU = {max(teacher.stat('valid_bleu')):.2f}" in output
    hub = TransformerModel.from_pretrained(str(teacher.best.parent), teacher.best.name, str(data))
    assert hub.translate(column(output, "S"), beam=1, max_len_b=40) == column(output, "D")


def test_a_stock_checkpoint_with_bleu_meters_resumes(data, tmp_path):
    flags = (
        f'{TEACHER} --optimizer adam --task translation --eval-bleu --eval-bleu-args \'{{"beam": 1, "max_len_b": 5}}\''
    )
    train(data, tmp_path, f"{flags} --max-update 1")
    assert "@ 1 updates)" in train(data, tmp_path, f"{flags} --max-update 2").log


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_checkpoints_with_code_or_damage_are_refused(data, untrained, tmp_path):
    path = tmp_path / "checkpoint_last.pt"
    torch.save({"model": {}, "cfg": Namespace(x=Payload(tmp_path / "ran"))}, path)
    with pytest.raises(ValueError, match="could run code"):
        train(data, tmp_path, QUICK)
    with pytest.raises(ValueError, match="could run code"):
        generate(data, path)
    assert not (tmp_path / "ran").exists()
    path.write_bytes(untrained.read_bytes()[:100_000])
    with pytest.raises(ValueError, match="truncated"):
        train(data, tmp_path, QUICK)
    with pytest.raises(ValueError, match="truncated"):
        generate(data, path)


def test_importing_the_plugin_and_passing_the_user_dir_registers_once():
    import nat_ctc_user_dir
    from fairseq.utils import import_user_module

    import nat_ctc.plugin

    import_user_module(Namespace(user_dir=str(user_dir())))
    assert sys.modules[user_dir().name].nat_ctc.plugin is nat_ctc_user_dir.nat_ctc.plugin is nat_ctc.plugin
