"""Call fairseq's own commands in this process, which saves importing it for each."""

import contextlib
import importlib
import io
import logging
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from fairseq import checkpoint_utils
from fairseq.logging import progress_bar
from typer.testing import CliRunner

from nat_ctc.cli.main import app
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.recipes.commands import user_dir

PLUGIN = f"--user-dir {shlex.quote(str(user_dir()))} --task nat_translation"
# A worker takes seconds to start. tests/plugin/test_defaults.py has fairseq's default of one.
TASK = f"{PLUGIN} --cpu --distributed-world-size 1 --num-workers 0 --log-format json"
SMALL = "--embed-dim 64 --ffn-dim 128 --encoder-layers 2 --decoder-layers 2"
QUICK = f"--arch nat_ctc_tiny {SMALL} --criterion nat_ctc --optimizer nat_muon --lr 0.01 --max-tokens 1000"
TEACHER = (
    "--arch transformer --encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 64 --decoder-embed-dim 64 "
    "--encoder-ffn-embed-dim 128 --decoder-ffn-embed-dim 128 --encoder-attention-heads 2 --decoder-attention-heads 2 "
    "--encoder-normalize-before --decoder-normalize-before --share-all-embeddings --max-tokens 800 "
    "--criterion label_smoothed_cross_entropy --optimizer nat_muon --lr 0.01"
)
FERTILITY = f"{QUICK} --arch nat_fertility_tiny --criterion nat_fertility --max-tokens 1100"
TRANSDUCER = f"{QUICK} --arch nat_transducer_tiny --criterion nat_transducer --max-tokens 1400"
BY_BLEU = "--best-checkpoint-metric bleu --maximize-best-checkpoint-metric"


def fairseq(tool, flags, stdin=""):
    """All that the command prints and logs."""
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    progress_bar._tensorboard_writers.clear()
    output, module = io.StringIO(), importlib.import_module(f"fairseq_cli.{tool}")
    with (
        mock.patch.object(sys, "argv", [tool, *shlex.split(flags)]),
        mock.patch.object(sys, "stdin", io.StringIO(stdin, newline="\n")),
        mock.patch.object(logging.root, "handlers", [logging.StreamHandler(output)]),
        contextlib.redirect_stdout(output),
    ):
        logging.root.setLevel(logging.INFO)
        module.cli_main()
    return output.getvalue()


class Run(NamedTuple):
    log: str
    last: Path
    best: Path

    @property
    def weights(self):
        return read_checkpoint(self.last)["model"]

    def stat(self, name):
        return [float(value) for value in re.findall(rf'"{name}": "([^"]+)"', self.log)]


def train(data, folder, flags):
    log = fairseq("train", f"{data} {TASK} --save-dir {folder} --no-epoch-checkpoints {flags}")
    return Run(log, folder / "checkpoint_last.pt", folder / "checkpoint_best.pt")


def generate(data, model, flags=""):
    return fairseq("generate", f"{data} {TASK} --path {model} {flags}")


def column(output, kind, field=-1):
    """One tab-separated field of the lines of one kind, in the order of the sources."""
    rows = [(int(number), rest) for number, rest in re.findall(rf"^{kind}-(\d+)\t(.*)$", output, re.MULTILINE)]
    return [rest.split("\t")[field] for _, rest in sorted(rows, key=lambda row: row[0])]


def interactive(data, model, lines, flags=""):
    return fairseq("interactive", f"{data} {TASK} --path {model} {flags}", "".join(f"{line}\n" for line in lines))


def in_process(*command, log=None, stdin=""):
    """The lines that nat-ctc or one of fairseq's commands prints. With a `log`, as `commands.run` gives them."""
    tool, *words = map(str, command)
    if tool == "nat-ctc":
        result = CliRunner().invoke(app, words, stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed = result.output if log else result.stdout
    else:
        printed = fairseq(tool.removeprefix("fairseq-"), shlex.join(words), stdin)
    if log:
        log.write_text(printed)
    return printed.splitlines()
