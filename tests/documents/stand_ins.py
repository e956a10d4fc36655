"""Translators whose output can be predicted, and a way to run them on a file."""

import re
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from nat_ctc.documents import translate_document
from nat_ctc.text.markup import Role, Tag

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

_MARKUP = [
    *"*_[]()<>|`~\\&#!\"'$%{}-+=:\n\r\0 é語",
    *["**", "1. ", "# ", "- ", "> ", "---", "\n\n", "    ", "<b>", "</p>", "<!--", "-->", "]]>", "&amp;", "[a](b)"],
    *["[x] ", "[^1]", "[ref]", "{\\an8}", "%s", "word"],
]
hostile_texts = st.lists(st.sampled_from(_MARKUP), max_size=5).map("".join)


def identity(runs):
    return runs


def each_text(change):
    return lambda runs: [[change(piece) if isinstance(piece, str) else piece for piece in run] for run in runs]


# As a real translator does, it keeps format fields and character references.
upper = each_text(lambda text: re.sub(r"(%\S*|\{.*?\}|&\w+;)|.", lambda match: match[1] or match[0].upper(), text))


def _reversed_siblings(run):
    """Reverse the children of each element, unless a BREAK holds them in place."""
    if any(isinstance(piece, Tag) and piece.role is Role.BREAK for piece in run):
        return run
    levels = [[]]
    for piece in run:
        role = piece.role if isinstance(piece, Tag) else None
        if role is Role.OPEN:
            levels.append([piece])
        elif role is Role.CLOSE:
            start, *children = levels.pop()
            levels[-1].append([start, *(part for child in reversed(children) for part in child), piece])
        else:
            levels[-1].append([piece])
    return [part for child in reversed(levels[0]) for part in child]


def hostile(text):
    """Reorder the elements, and write `text` on both sides of the word Zz in place of each string."""
    return lambda runs: each_text(lambda _: f"{text}Zz{text}")([_reversed_siblings(run) for run in runs])


def translated(name, source, translate=upper, languages=("en", "de")):
    """Bytes for bytes, and text for text."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(source.encode() if isinstance(source, str) else source)
        result = translate_document(path, translate, languages)
    return result.decode() if isinstance(source, str) else result


def runs_of(name, source):
    """What the translator is given, with each tag shown as its role."""
    seen = []
    translated(name, source, lambda runs: seen.extend(runs) or runs)
    return ["".join(piece if isinstance(piece, str) else f"[{piece.role.name}]" for piece in run) for run in seen]
