"""Each command is killed, or runs out of room, in the middle of a write."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored"
# A file-size limit ends the process with SIGXFSZ, which leaves no more time to clean up than SIGKILL.
# Python ignores that signal, so by default the write fails instead.
DRIVER = """
import os, resource, signal, sys
import nat_ctc.cli.main
if sys.argv[1] == "export":
    import nat_ctc.plugin
for fate in (signal.SIG_DFL, signal.SIG_IGN):
    if not os.fork():
        signal.signal(signal.SIGXFSZ, fate)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        nat_ctc.cli.main.main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["prepare", "align", "export"])
def test_earlier_results_stay_whole_and_a_second_run_gives_the_same(tmp_path, name):
    from nat_ctc.cli.main import app

    data = shutil.copytree(STORED / "data-1", tmp_path / "data")
    out = data / "alignments" if name == "align" else tmp_path / "out"
    command = {
        "prepare": ["-s", "en", "-t", "de", "--train", data / "text" / "train", "--out", out],
        "align": [data],
        "export": [STORED / "checkpoint-1.pt", "--data", data, "--out", out],
    }[name]
    command = [name, *map(str, command)]
    app(command, standalone_mode=False)
    before = contents(out)
    result = subprocess.run([sys.executable, "-B", "-c", DRIVER, *command], capture_output=True, text=True)
    assert result.stdout.split() == ["-25", "1"]
    assert "File too large" in result.stderr and "Traceback" not in result.stderr
    assert contents(out) == before
    app(command, standalone_mode=False)
    assert contents(out) == before
    assert not list(tmp_path.rglob(".*"))
