"""How many of a text's numbers, addresses and foreign words reach a model's translations unchanged.

The patterns here are deliberately not those of `nat_ctc.text.verbatim`.
"""

import argparse
import re
import unicodedata
from collections import Counter
from pathlib import Path

from nat_ctc import Translator
from nat_ctc.text.lines import read_lines

PATTERNS = {
    "numbers": r"\d+(?:[.,]\d+)*",
    "URLs": r"(?:https?://|www\.)\S*[\w/]|\b[\w-]+\.(?:com|org|net|gov|edu)\b",
    "e-mail addresses": r"[\w.+-]+@[\w-]+\.[\w.-]*\w",
    "format fields": r"%(?:\d\$)?[sd]\b|\{\{? ?\w+ ?\}\}?",
}


def facts(line: str) -> dict[str, list[str]]:
    found = {name: re.findall(pattern, line) for name, pattern in PATTERNS.items()}
    found["numbers"] = [re.sub("[.,]", "", number) for number in found["numbers"]]
    found["emoji and signs"] = [c for c in line if unicodedata.category(c) == "So" and ord(c) > 0x2000]
    found["words in other scripts"] = re.findall(r"[^\W\d_\0-\u036f\u1e00-\u1eff]+", line)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    translator = Translator(arguments.model)
    print("| Text | Kind | Kept | Invented |\n|---|---|---|---|")
    for path in arguments.files:
        lines, total, kept, invented = list(read_lines(path)), Counter(), Counter(), Counter()
        for line, translation in zip(lines, translator.translate(lines), strict=True):
            for (kind, wanted), found in zip(facts(line).items(), facts(translation).values(), strict=True):
                total[kind] += len(wanted)
                kept[kind] += (Counter(wanted) & Counter(found)).total()
                invented[kind] += (Counter(found) - Counter(wanted)).total()
        for kind in +total:
            print(f"| {path.name} | {kind} | {kept[kind]:,} of {total[kind]:,} | {invented[kind]} |")


if __name__ == "__main__":
    main()
