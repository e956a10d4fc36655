"""How many of a text's numbers, addresses and foreign words reach a model's translations unchanged.

The patterns here are deliberately not those of `nat_ctc.text.verbatim`.
"""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument

from benchmarks.harness import Model, command, print_header, print_row
from nat_ctc import Translator
from nat_ctc.text.lines import read_lines

TWELVE_HOUR_TIME = re.compile(r"\d ?[ap]\.?m\b", re.IGNORECASE)  # its digits change, so such lines are left out
PATTERNS = {
    "numbers": r"\d+(?:[.,]\d+)*",
    "URLs": r"(?:https?://|www\.)\S*[\w/]|\b[\w-]+\.(?:com|org|net|gov|edu)\b",
    "e-mail addresses": r"[\w.+-]+@[\w-]+\.[\w.-]*\w",
    "format fields": r"%(?:\d\$)?[sd]\b|\{\{? ?\w+ ?\}\}?",
}


def verbatim_items(line: str) -> dict[str, list[str]]:
    """What a translation should copy, by kind. Numbers count without separators and leading zeros, which may change."""
    found = {name: re.findall(pattern, line) for name, pattern in PATTERNS.items()}
    found["numbers"] = [re.sub("[.,]", "", number).lstrip("0") for number in found["numbers"]]
    found["emoji and signs"] = [c for c in line if unicodedata.category(c) == "So" and ord(c) > 0x2000]
    found["words in other scripts"] = re.findall(r"[^\W\d_\0-\u036f\u1e00-\u1eff]+", line)
    return found


def main(
    files: Annotated[list[Path], Argument(help="English text, one sentence a line.")], model: Model = None
) -> None:
    """Count the numbers, addresses, format fields, signs and foreign words that the translations keep."""
    translator = Translator(model)
    print_header("Text", "Kind", "Kept", "Invented")
    for path in files:
        lines = [line for line in read_lines(path) if not TWELVE_HOUR_TIME.search(line)]
        total, kept, invented = Counter[str](), Counter[str](), Counter[str]()
        for line, translation in zip(lines, translator.translate(lines), strict=True):
            found = verbatim_items(translation)
            for kind, wanted in verbatim_items(line).items():
                total[kind] += len(wanted)
                kept[kind] += (Counter(wanted) & Counter(found[kind])).total()
                invented[kind] += (Counter(found[kind]) - Counter(wanted)).total()
        for kind in +total:
            print_row(path.name, kind, f"{kept[kind]:,} of {total[kind]:,}", invented[kind])


app = command(main)
if __name__ == "__main__":
    app()
