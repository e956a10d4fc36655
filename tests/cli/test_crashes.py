"""Each command is killed, or runs out of room, in the middle of a write; or is interrupted."""

import shlex
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from torch.testing import assert_close

from tests.fairseq_tools import QUICK, TASK, in_process, train

STORED = Path(__file__).parents[1] / "stored"
# A file-size limit ends the process with SIGXFSZ, which leaves no more time to clean up than SIGKILL.
# Python ignores that signal, so by default the write fails instead.
DRIVER = """
import os, resource, signal, sys, time
time.sleep = lambda _: None  # fairseq waits before it tries a write again
if sys.argv[1] not in ("prepare", "align"):
    import nat_ctc.plugin
if "--arch" in sys.argv:
    from fairseq_cli.train import cli_main as main
else:
    from nat_ctc.cli.main import main
for fate in (signal.SIG_DFL, signal.SIG_IGN):
    if not os.fork():
        os.dup2(2, 1)
        signal.signal(signal.SIGXFSZ, fate)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def crash_twice(*command):
    result = subprocess.run([sys.executable, "-B", "-c", DRIVER, *map(str, command)], capture_output=True, text=True)
    assert result.stdout.split() == ["-25", "1"]
    assert "File too large" in result.stderr
    return result.stderr


@pytest.mark.parametrize("name", ["prepare", "align", "distill", "export"])
def test_a_crash_keeps_earlier_results_and_a_second_run_gives_the_same_output(tmp_path, name, request):
    data, shards = shutil.copytree(STORED / "data-1", tmp_path / "data"), tmp_path / "out.shards"
    out = data / "alignments" if name == "align" else tmp_path / "out"
    command = {
        "prepare": ["-s", "en", "-t", "de", "--train", data / "text" / "train", "--out", out],
        "align": [data],
        "distill": [data, "--beam", 1, "--out", out],
        "export": [STORED / "checkpoint-1.pt", "--data", data, "--out", out],
    }[name]
    if name == "distill":  # an ensemble is not converted, so its first long file is a shard
        teacher = request.getfixturevalue("teacher").best
        command += ["--teacher", f"{teacher}:{teacher}", "--teacher-data", request.getfixturevalue("data")]
    in_process("nat-ctc", name, *command)
    before = contents(out)
    shutil.rmtree(shards, ignore_errors=True)
    assert "Traceback" not in crash_twice(name, *command)
    assert contents(out) == before
    assert not list(shards.glob("[0-9a-f]*"))
    in_process("nat-ctc", name, *command)
    assert contents(out) == before
    assert not list(tmp_path.rglob(".*"))


def test_training_resumes_from_its_last_complete_checkpoint(data, tmp_path):
    flags = f"{QUICK} --glancing-decay 0 --save-interval-updates 2 --train-subset test --batch-size 4 --max-update"
    whole, folder = train(data, tmp_path / "whole", f"{flags} 4"), tmp_path / "crashed"
    train(data, folder, f"{flags} 2")
    before = contents(folder)
    crash_twice(*shlex.split(f"{data} {TASK} --save-dir {folder} {flags} 4"))
    assert before.items() < contents(folder).items()  # with the start of a new one
    assert_close(train(data, folder, f"{flags} 4").weights, whole.weights, atol=0, rtol=0)
    assert not list(folder.glob("*.tmp"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGPIPE])
def test_fairseqs_commands_end_quietly(ending):
    tool = Path(sys.executable).with_name("fairseq-interactive")
    command = [tool, STORED / "data-1", *shlex.split(TASK), "--path", STORED / "checkpoint-2.pt"]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would ignore SIGINT
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0, preexec_fn=listen) as process:
        next(line for line in process.stderr if b"Type the input" in line)
        if ending == signal.SIGINT:
            process.send_signal(ending)
        else:
            process.stdout.close()
            process.stdin.write(b"Thank you.\n")
            process.stdin.close()
        errors = process.stderr.read()
    assert b"Traceback" not in errors and b"Error" not in errors
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
