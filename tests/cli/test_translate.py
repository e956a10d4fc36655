import gzip
import json
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from nat_ctc import Translator
from nat_ctc.runtime.stored import DEMO

COMMAND = [Path(sys.executable).with_name("nat-ctc"), "translate"]
LINES = ["The dog sees a cat.", "", "A man buys 3 books."]


def run(*flags, stdin=b""):
    return subprocess.run([*COMMAND, *flags], input=stdin, capture_output=True, env={"LC_ALL": "C"})


def test_files_and_standard_input_as_people_save_them(exported, tmp_path):
    expected = "".join(f"{line}\n" for line in Translator(exported).translate(LINES)).encode()
    saved = "\ufeffThe\rdog\u2028sees\x85a\x0ccat.\r\n \r\nA man buys 3 books.".encode()
    (tmp_path / "in.gz").write_bytes(gzip.compress(saved))
    assert run("--model", exported, stdin=saved).stdout == expected
    assert run("--model", exported, tmp_path / "in.gz", tmp_path / "in.gz").stdout == expected * 2


def test_json_lines(exported):
    result = run("--model", exported, "--jsonl", "--nbest", "3", stdin="\n".join(LINES).encode())
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [record["source"] for record in records] == LINES
    assert [len(record["translations"]) for record in records] == [3, 1, 3]
    assert records[0]["translations"][0].keys() == {"text", "score", "tokens", "confidences", "alignment"}


@pytest.mark.parametrize(
    ("flags", "stdin", "message"),
    [
        ([], b"ok\nsch\xf6n\n", b"standard input, line 2: not UTF-8"),
        (["--nbest", "2"], b"", b"--nbest needs --jsonl"),
        (["--model", "nowhere"], b"", b"nowhere is not a model folder"),
        (["nowhere.txt"], b"", b"nowhere.txt"),
    ],
)
def test_errors_are_one_line(flags, stdin, message):
    result = run(*flags, stdin=stdin)
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)
    assert message in result.stderr


@pytest.mark.parametrize("ending", ["interrupt", "closed pipe"])
def test_stdin_is_translated_line_by_line_and_exit_prints_no_traceback(ending):
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would ignore SIGINT
    with Popen(COMMAND, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0, preexec_fn=listen) as process:
        process.stdin.write(b"The dog is tired.\n")
        assert process.stdout.readline().startswith(b"Der Hund ist")
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(b"Thank you.\n")
        assert process.stderr.read().strip() == b""


def test_the_runtime_imports_nothing_heavy(exported):
    code = "import sys, nat_ctc; nat_ctc.Translator(*sys.argv[1:]).translate(['I have 2 dogs.']); print(*sys.modules)"
    for model in ([], [exported]):
        modules = subprocess.check_output([sys.executable, "-c", code, *model], text=True).split()
        assert {"torch", "fairseq", "numba", "scipy"}.isdisjoint(modules)


def test_the_demo_is_small_and_keeps_verbatim_spans():
    assert sum(path.stat().st_size for path in DEMO.iterdir()) <= 8_000_000
    lines = ["The room costs 1177 dollars.", "I like Αθήνα very much. 🙂", "Write to {name} at info@example.org."]
    price, city, mail = Translator().translate(lines)
    assert price == "Das Zimmer kostet 1177 Dollar."
    assert "Αθήνα" in city and city.endswith(". 🙂")
    assert "{name}" in mail and "info@example.org" in mail


def test_a_document_keeps_its_format_and_no_file_is_overwritten(tmp_path):
    source, out = tmp_path / "page.html", tmp_path / "seite.html"
    source.write_text("<p>The <b>dog</b> is tired.</p><pre>The dog</pre>")
    expected = "<p>Der <b>Hund</b> ist müde.</p><pre>The dog</pre>".encode()
    assert run(source).stdout == expected
    assert run(source, "--out", out).stdout == b"" and out.read_bytes() == expected
    out.write_text("edited")
    assert b"holds different content" in run(source, "--out", out).stderr
    assert b"which is an input" in run(source, "--out", source, "--force").stderr
    (broken := tmp_path / "messages.po").write_text('msgid "A dog."\nmsgstr oops\n')
    assert b"line 2" in run(broken, "--out", tmp_path / "de.po").stderr
    assert {path.name for path in tmp_path.iterdir()} == {"page.html", "seite.html", "messages.po"}


def test_an_indent_and_a_glossary(tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tDackel\n")
    assert re.fullmatch(
        rb"\t \w+ Dackel ist .*\n", run("--glossary", tmp_path / "terms.tsv", stdin=b"\t The dog is tired.").stdout
    )
