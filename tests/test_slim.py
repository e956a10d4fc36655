"""What nat-ctc-slim promises works with every other package hidden, and the rest says what to install."""

import subprocess
import sys
from configparser import ConfigParser
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nat_ctc.cli import main

ROOT = Path(__file__).parents[1]


def with_dependencies(requirements):
    """The names of the distributions that installing `requirements` would bring."""
    names = set()
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            names |= {canonicalize_name(requirement.name)} | with_dependencies(requires(requirement.name) or ())
    return names


@pytest.fixture(scope="module")
def run_slim():
    """Runs Python code that can import only the dependencies for translating, and returns its output."""
    config = ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    allowed = with_dependencies(config["requirements"]["translating"].strip().splitlines()) | {"nat-ctc"}
    owners = packages_distributions()
    hidden = [name for name in owners if allowed.isdisjoint(map(canonicalize_name, owners[name]))]
    assert {"torch", "fairseq", "numba", "llvmlite", "scipy"} <= set(hidden)

    def run(code, *arguments):
        code = f"import sys\nsys.modules.update(dict.fromkeys({hidden}))\n{code}"
        process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, encoding="utf-8")
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run


TRANSLATING = """
import importlib, pkgutil
from pathlib import Path
import nat_ctc.documents, nat_ctc.server
from nat_ctc.cli.main import app
from nat_ctc.server.app import create_app
from nat_ctc.server.models import Model, Models

for package in nat_ctc.documents, nat_ctc.server:
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
source, glossary, out = sys.argv[1:]
app(["translate", source, "--glossary", glossary, "--out", out], standalone_mode=False)
model = Model(None)
create_app(Models([model]), api_key=None, max_bytes=1, max_queue=1)
assert model.candidates(["A dog."]) == [[]]
"""


def test_files_glossaries_and_the_server_need_nothing_else(run_slim, tmp_path):
    (tmp_path / "in.md").write_text("The **dog** runs.\n")
    (tmp_path / "terms.tsv").write_text("en\tde\ndog\tKöter\n", "utf-8")
    run_slim(TRANSLATING, tmp_path / "in.md", tmp_path / "terms.tsv", tmp_path / "out.md")
    assert "Köter" in (tmp_path / "out.md").read_text("utf-8")


def test_a_model_with_weights_for_our_own_kernels_needs_nothing_else(run_slim):
    code = "from nat_ctc import Translator\nprint(len(Translator(sys.argv[1]).translate(['The dog sees a cat.'])))"
    assert run_slim(code, ROOT / "tests" / "stored" / "model-1-avx2") == "1\n"


@pytest.fixture
def slim_command(monkeypatch):
    """Runs the command as if only nat-ctc-slim were installed, and returns what it exits with."""
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [name] * (name == "nat-ctc-slim"))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["nat-ctc", *words])
        with pytest.raises(SystemExit) as end:
            main.main()
        return end.value.code

    return run


def test_other_commands_say_what_to_install(slim_command):
    for name in ("quickstart", "prepare", "export", "user-dir"):
        message = slim_command(name)
        assert f"{name} needs the complete nat-ctc" in message and "pip install ." in message


def test_a_missing_extra_is_named(slim_command, monkeypatch):
    def lacking_numba(*_, **__):
        raise ModuleNotFoundError(name="numba")

    monkeypatch.setattr("nat_ctc.runtime.translator.Translator", lacking_numba)
    assert 'pip install "./slim[search]"' in slim_command("translate", "--beam", "4")


@pytest.mark.parametrize(("call", "extra"), [("Translator().candidates(['A dog.'])", "search"), ("CTCLoss()", "loss")])
def test_the_library_names_a_missing_extra_too(run_slim, call, extra):
    code = "import nat_ctc.extras\nnat_ctc.extras.is_slim = lambda: True\n"
    code += f"try: nat_ctc.{call}\nexcept ImportError as error: print(error)"
    assert f"slim[{extra}]" in run_slim(code)


def test_the_version(slim_command, capsys):
    assert slim_command("--version") == 0
    assert capsys.readouterr().out == f"nat-ctc {main.__version__}\n"


@pytest.mark.parametrize(("machine", "is_wanted"), [("x86_64", True), ("aarch64", False)])
def test_arm_linux_does_not_build_the_aligner(machine, is_wanted):
    [line] = [line for line in (ROOT / "setup.cfg").read_text("utf-8").splitlines() if "sil-thot" in line]
    assert (
        Requirement(line.strip()).marker.evaluate({"sys_platform": "linux", "platform_machine": machine}) == is_wanted
    )
