"""A translator in forked and in spawned processes."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import multiprocessing, os, sys
from nat_ctc import Translator
from nat_ctc.runtime import cpu

if __name__ == "__main__":
    cpu._WORTH_SHARING = 0  # as for a large model, one sentence gets several threads
    translator = Translator(sys.argv[1], threads=2, glossary={"dog": "Köter"})
    batches = [["The dog sees a cat."], ["A man buys a book."] * 200]
    expected = list(map(translator.translate, batches))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(translator.translate, batches) == expected
    if not os.fork():
        sys.exit(list(map(translator.translate, batches)) != expected)
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_children_translate_and_end(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, "utf-8")
    model = Path(__file__).parents[1] / "stored" / "model-1"
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py", model], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
