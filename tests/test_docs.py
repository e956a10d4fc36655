"""The manual's quick commands run, the flags of the others exist, and its links lead somewhere."""

import os
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import typer
from fairseq import options

import nat_ctc.plugin  # noqa: F401
from nat_ctc.cli.main import app
from nat_ctc.recipes.commands import user_dir
from tests.fairseq_tools import in_process

ROOT = Path(__file__).parents[1]
FIRST = ["data", "training", "runtime"]  # the others use what these make
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"), key=lambda page: [*FIRST, page.stem].index(page.stem))]
PAGES.append(ROOT / "nat_ctc" / "runtime" / "demo" / "README.md")
SLOW = re.compile(r"fairseq-train|torchrun|nat-ctc (quickstart|recipe|distill)|runs/")


def blocks(language):
    return [
        block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]


def commands():
    """Each as its standard input, its words, and the file for its output."""
    for line in (
        "".join(blocks("bash")).replace("\\\n", " ").replace("$(nat-ctc user-dir)", str(user_dir())).splitlines()
    ):
        words, stdin = shlex.split(line, comments=True), ""
        if words[0] == "echo":
            stdin, words = words[1], words[3:]
        end = next((at for at, word in enumerate(words) if word in "|>"), len(words))
        yield stdin, words[:end], words[-1] if ">" in words else None


@pytest.mark.parametrize("words", [words for _, words, _ in commands()], ids=lambda words: " ".join(words[:2]))
def test_the_flags_exist(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    if words[0] == "taskset":
        words = words[3:]
    if words[0] == "torchrun":
        words = ["fairseq-train", *words[words.index("fairseq_cli.train") + 1 :]]
    if words[0] == "nat-ctc":
        try:
            typer.main.get_command(app).commands[words[1]].make_context(words[1], words[2:])
        except typer.BadParameter as error:
            assert "does not exist" in str(error)  # the next test makes the files
    elif words[0] == "fairseq-train":
        assert options.parse_args_and_arch(options.get_training_parser(), words[1:]).task == "nat_translation"
    elif words[:2] == ["python", "-m"]:
        module = import_module(words[2])
        benchmark = import_module(f"{words[2]}.__main__") if hasattr(module, "__path__") else module
        typer.main.get_command(benchmark.app).make_context(words[2], words[3:])
    elif words[0].startswith("scripts/"):
        assert os.access(ROOT / words[0], os.X_OK)
    else:
        assert re.fullmatch(r"fairseq-\w+|pip|env|source|cp", words[0])  # fairseq's are run below


def test_the_quick_commands_and_the_python_examples_run(corpus, trained, teacher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The documented folder is prepared with the tests' vocabulary, which the checkpoints have.
    monkeypatch.setattr("nat_ctc_data_prep.prepare.default_vocabulary", lambda _: 550)
    shutil.copytree(corpus, "corpus", ignore=shutil.ignore_patterns("data"))
    for name, run in (("checkpoints", trained), ("teacher", teacher)):
        Path(name).symlink_to(run.best.parent)
    quick = [
        each for each in commands() if re.match("nat-ctc|fairseq-", each[1][0]) and not SLOW.search(" ".join(each[1]))
    ]
    assert len(quick) > 15
    for stdin, words, output in sorted(quick, key=lambda each: each[1][1] != "prepare"):
        lines = in_process(*words, stdin=stdin)
        if output:
            Path(output).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    for block in blocks("python"):
        exec(block, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]


def test_every_option_has_help():
    for command in typer.main.get_command(app).commands.values():
        assert command.help and all(parameter.help for parameter in command.params)
