"""Each patch of `nat_ctc_compat` is needed, and nothing changes for a program that does not import fairseq."""

import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")
# Each child leaves one patch out. They are forks, since importing torch takes most of the time.
WITHOUT = """
import dataclasses, os, sys, torch, nat_ctc_compat
del dataclasses._MISSING_TYPE  # as in Python 3.15
sys.argv = ["fairseq-hydra-train", "--help"]
for name in [*nat_ctc_compat.PATCHES, "nothing"]:
    print(f"@{name}", flush=True)
    if not os.fork():
        os.dup2(1, 2)
        nat_ctc_compat.PATCHES.pop(name, None)
        from fairseq_cli.hydra_train import cli_main
        assert not hasattr(torch.jit, "script")
        cli_main()
    os.wait()
"""


@pytest.fixture(scope="module")
def outputs():
    script = WITHOUT if sys.version_info < (3, 15) else WITHOUT.replace("del dataclasses._MISSING_TYPE", "")
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    return dict(part.split("\n", 1) for part in f"\n{printed}".split("\n@")[1:])


@pytest.mark.parametrize(
    ("name", "symptom"),
    [
        ("fairseq.dataclass.configs", "cannot import name '_MISSING_TYPE'"),
        ("fairseq.dataclass.utils", "None is not callable"),
        ("fairseq.models.model_utils", "has no attribute 'script'"),
        ("fairseq", "UserWarning"),
        ("fairseq_cli", "badly formed help string"),
    ],
)
def test_each_patch_is_needed(outputs, name, symptom):
    assert symptom in outputs[name]
    assert symptom not in outputs["nothing"]
    assert "powered by Hydra" in outputs["nothing"]


def test_starting_python_imports_only_the_hook():
    code = "import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-I", "-c", code], text=True).split()
    assert "nat_ctc_compat" in modules
    assert {"nat_ctc", "fairseq", "torch", "typing"}.isdisjoint(modules)


def test_translating_stores_no_device_id(tmp_path):
    command = Path(sys.executable).with_name("nat-ctc"), "translate", "--model", STORED / "model-1"
    result = subprocess.run(command, input=b"A dog.", capture_output=True, env={"HOME": tmp_path, "TMPDIR": tmp_path})
    assert result.returncode == 0 and result.stdout.strip()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and "nat-ctc" not in path.parts] == []
