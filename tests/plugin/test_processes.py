"""Several ranks, and crashes."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from torch.testing import assert_close

from nat_ctc.plugin.checkpoints import read_checkpoint
from tests.fairseq_tools import BY_BLEU, FERTILITY, QUICK, TASK, TRANSDUCER, Run, train

# Each rank runs the commands in turn, which saves starting torchrun and fairseq for each.
DRIVER = """
import shlex, sys
from fairseq import checkpoint_utils
from fairseq_cli import train
for command in sys.argv[1:]:
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    sys.argv = ["train", *shlex.split(command)]
    train.cli_main()
"""
KINDS = {
    "ctc": f"{QUICK} --glancing 0 --label-prior 0.3 --upsampling 1",  # some pairs have no alignment
    "fertility": FERTILITY,
    "fertility-ctc": f"{FERTILITY} --criterion nat_ctc --glancing 0 --label-prior 0.3 --self-conditioning",
    "transducer": TRANSDUCER,
}
# Five batches: the last update has a dummy batch on one rank.
COMMON = (
    f"""{BY_BLEU} --eval-bleu-args '{{"beam": 1}}' --dropout 0 --train-subset test --batch-size 8 --max-tokens 9000 """
    "--optimizer sgd --lr 0.1"
)


@pytest.fixture(scope="module")
def two_ranks(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "driver.py").write_text(DRIVER)
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    ranks = (
        "--distributed-world-size 2 --distributed-backend gloo --ddp-backend legacy_ddp "
        "--distributed-init-method env:// --distributed-rank -1 --distributed-no-spawn"
    )
    commands = [
        f"{data} {TASK} {flags} {COMMON} {ranks} --max-epoch {epochs} --save-dir {folder / kind}"
        for kind, flags in KINDS.items()
        for epochs in (1, 2)  # the second run resumes
    ]
    arguments = [sys.executable, *shlex.split(launch), "--local-addr", "127.0.0.1", folder / "driver.py", *commands]
    result = subprocess.run(arguments, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (result.stdout + result.stderr).count("Loaded checkpoint") >= len(KINDS)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_two_ranks_equal_one_process_with_two_batches_an_update(data, two_ranks, tmp_path, kind):
    alone = train(data, tmp_path, f"{KINDS[kind]} {COMMON} --max-epoch 2 --update-freq 2")
    together = Run("", two_ranks / kind / "checkpoint_last.pt", None)
    assert_close(together.weights, alone.weights, atol=1e-5, rtol=1e-4)  # which include the label prior
    assert read_checkpoint(together.last)["extra_state"]["val_loss"] == alone.stat("valid_bleu")[-1]


def test_training_goes_on_after_a_crash_while_copying_a_checkpoint(data, tmp_path, monkeypatch):
    flags = f"{QUICK} --max-update 4 --save-interval-updates 2 --train-subset test --batch-size 4"
    whole = train(data, tmp_path / "whole", flags)

    def copy_half(source, target):
        with open(source, "rb") as original, open(target, "wb") as copy:
            copy.write(original.read(100_000))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfile", copy_half)
        train(data, tmp_path / "crashed", flags)
    resumed = train(data, tmp_path / "crashed", flags)
    assert_close(resumed.weights, whole.weights, atol=0, rtol=0)
    assert_close(read_checkpoint(resumed.best)["model"], read_checkpoint(whole.best)["model"], atol=0, rtol=0)
