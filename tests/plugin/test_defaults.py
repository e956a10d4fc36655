"""fairseq's commands as the manual shows them, with fairseq's own defaults; and flags that must not be ignored."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from fairseq.optim import AMPOptimizer
from torch.testing import assert_close

from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.recipes.commands import user_dir
from nat_ctc.text.lines import write_lines
from tests.fairseq_tools import PLUGIN, QUICK, SMALL, column, generate, in_process, train

TOOLS, MANUAL = Path(sys.executable).parent, Path(__file__).parents[2] / "docs" / "training.md"


def test_the_manuals_command_trains_with_a_worker_as_without_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, word in (("en", "dogs"), ("de", "Hunde")):  # each epoch gives the numbers other placeholders
        write_lines(Path(f"raw.{language}"), [f"{number} {word}" for number in range(40)])
    in_process("nat-ctc", "prepare", "-s", "en", "-t", "de", "--train", "raw", "--out", "data")
    shown = re.search(r"```bash\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1].replace("\\\n", "")
    tool, *flags = shlex.split(f"{shown.replace('$(nat-ctc user-dir)', str(user_dir()))} {SMALL} --max-update 4")
    result = subprocess.run([TOOLS / tool, *flags], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert re.search(r"\| bleu [\d.]+ \| chrf [\d.]+ \| length_ratio [\d.]+", result.stdout + result.stderr)
    in_process(tool, *flags, "--num-workers", 0, "--save-dir", "alone")
    weights = (read_checkpoint(Path(folder, "checkpoint_last.pt"))["model"] for folder in ("checkpoints", "alone"))
    assert_close(*weights, atol=1e-6, rtol=0)  # on several threads, sums may round differently


def test_hydra_trains_a_checkpoint_that_the_other_commands_take(data, tmp_path):
    flags = f"""
        common.user_dir={user_dir()} +task._name=nat_translation +task.data={data} +model._name=nat_ctc_tiny
        +model.embed_dim=32 +model.encoder_layers=1 +model.decoder_layers=0 ++criterion._name=nat_ctc
        +optimizer._name=nat_muon optimization.max_update=1 dataset.max_tokens=500 dataset.num_workers=0
        checkpoint.save_dir={tmp_path} common.cpu=true distributed_training.distributed_world_size=1
    """
    result = subprocess.run(
        [TOOLS / "fairseq-hydra-train", *flags.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert load_hub([tmp_path / "checkpoint_last.pt"]).models[0].translator.config.width == 32
    assert (
        "parameters in fp32"
        in in_process("nat-ctc", "export", tmp_path / "checkpoint_last.pt", "--out", tmp_path / "m")[0]
    )


def test_a_closed_pipe_leaves_no_warning(data, trained):
    command = f"{TOOLS}/fairseq-generate {data} {PLUGIN} --path {trained.best} --gen-subset train --beam 1 | head -n 1"
    assert "Warning" not in subprocess.run(command, shell=True, capture_output=True, text=True).stderr


def test_shards_part_the_split(data, trained):
    whole = column(generate(data, trained.best, "--beam 1 --batch-size 8"), "D")
    first, second = (
        column(generate(data, trained.best, f"--beam 1 --batch-size 8 --num-shards 2 --shard-id {shard}"), "D")
        for shard in (0, 1)
    )
    assert first and second and sorted(first + second) == sorted(whole)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--num-batch-buckets 4", "--num-batch-buckets"),
        ("--num-shards 2", "--num-shards"),
        ("--glossary-rate 2", "0 to 1"),
    ],
)
def test_flags_without_effect_are_refused(data, tmp_path, flags, message):
    with pytest.raises(ValueError, match=message):
        train(data, tmp_path, f"{QUICK} --max-update 1 {flags}")


def test_folders_with_other_subwords_are_not_mixed(corpus, data, tmp_path):
    command = "nat-ctc", "prepare", "-s", "en", "-t", "de", "--train", corpus / "valid"
    in_process(*command, "--out", tmp_path / "apart")
    with pytest.raises(ValueError, match="--subwords-from"):
        train(f"{data}:{tmp_path / 'apart'}", tmp_path, f"{QUICK} --max-update 1")


def test_placeholders_are_not_switched_off_unannounced(data, trained, tmp_path):
    plain = shutil.copytree(data, tmp_path / "plain", ignore=shutil.ignore_patterns("nat-ctc.json", "subwords.model"))
    flags = f"{QUICK} --max-update 1 --disable-validation --finetune-from-model {trained.best}"
    with pytest.raises(ValueError, match="has learnt placeholders"):
        train(plain, tmp_path, flags)
    assert not read_checkpoint(train(plain, tmp_path, f"{flags} --no-placeholders").last)["task_state"]["placeholders"]


def test_amp_unscales_the_gradients_once(trained):
    weight, amp = torch.nn.Parameter(torch.ones(1)), mock.Mock(AMPOptimizer)
    amp.scaler, amp.optimizer = torch.amp.GradScaler("cpu", init_scale=128), torch.optim.SGD([weight], 0.25)
    amp.scaler.scale(weight.sum()).backward()
    amp.scaler.unscale_(amp.optimizer)  # as fairseq does before clipping
    hub = load_hub([trained.best])
    hub.task.optimizer_step(amp, hub.models[0], 0)
    assert weight.item() == 0.75
