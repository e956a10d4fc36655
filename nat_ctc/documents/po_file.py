"""Read the entries of a gettext file with polib, and rewrite single entries in place."""

import re
from dataclasses import dataclass
from itertools import pairwise

import polib

from nat_ctc.documents.source import DocumentError, line_end, split_lines

# polib would accept any text after a keyword as a quoted string, so each line is checked first.
_LINE = re.compile(r'|#.*|(msg(ctxt|id|id_plural|str|str\[\d\])[ \t]+)?"([^"\\]|\\.)*+"')
_SPLITS_LINES = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")  # for polib, but not for gettext
_KNOWN_ESCAPES = re.compile(r'(?:[^\\]|\\[ntrvbf"\\])*+')


class _WithHeader(polib.POFile):
    def find(self, *args: object, **kwargs: object) -> None:
        """Find nothing. polib calls this to remove the header entry, which would lose its line number."""


@dataclass
class Entry:
    """A message, and the lines from its first comment up to the next entry."""

    message: polib.POEntry
    line: int
    lines: list[str]

    def _index(self, *starts: str) -> int | None:
        return next((at for at, line in enumerate(self.lines) if line.lstrip().startswith(starts)), None)

    def check(self) -> None:
        """polib lets an entry end without a msgstr, and may then join it with its neighbour."""
        keywords = [re.match(r"\s*(msgid\b|msgstr|)", line) for line in self.lines]
        found = [(at, match[1]) for at, match in enumerate(keywords) if match and match[1]]
        for (at, keyword), (_, following) in pairwise([*found, (0, "msgid")]):
            if keyword == following == "msgid":
                raise DocumentError(self.line + at, "this entry has no msgstr. Add an empty one.")

    @property
    def is_exact(self) -> bool:
        """Whether polib reads the strings exactly as gettext does. For example, it does not support octal escapes."""
        strings = "".join(line.strip() for line in self.lines if not line.lstrip().startswith("#"))
        return bool(_KNOWN_ESCAPES.fullmatch(strings)) and not _SPLITS_LINES.search(strings)

    def set_translations(self, texts: list[str]) -> None:
        start = self._index("msgstr") or 0
        end = 1 + max(at for at, line in enumerate(self.lines) if line.lstrip().startswith(("msgstr", '"')))
        new, newline = [], line_end(self.lines[0])
        for index, text in enumerate(texts):
            keyword = f"msgstr[{index}]" if self.message.msgid_plural else "msgstr"
            strings = [f'"{polib.escape(part)}"' for part in re.findall(r".*\n|.+", text)]
            new += [f"{keyword} {strings[0]}"] if len(strings) == 1 else [f'{keyword} ""', *strings]
        self.lines[start:end] = [line + newline for line in new]

    def mark_fuzzy(self) -> None:
        if "fuzzy" in self.message.flags:
            return
        if (flags := self._index("#, ")) is not None:
            self.lines[flags] = self.lines[flags].replace("#, ", "#, fuzzy, ", 1)
        else:
            self.lines.insert(self._index("#|", "msg") or 0, f"#, fuzzy{line_end(self.lines[0])}")


def _for_polib(line: str, number: int) -> str:
    line = _SPLITS_LINES.sub(" ", line).strip()
    if not _LINE.fullmatch(line):
        raise DocumentError(number, f"not a keyword with a quoted string, nor a comment: {line[:40]}")
    # polib refuses some comments that gettext allows. Only flags and obsolete entries matter here.
    return "#" if line.startswith("#") and not line.startswith(("#, ", "#~ msg", '#~ "')) else line


def read_entries(text: str) -> list[Entry]:
    """All entries, including the header. If there are any, their lines concatenate to `text`."""
    lines = split_lines(text)
    cleaned = "".join(f"{_for_polib(line, number)}\n" for number, line in enumerate(lines, 1))
    try:
        messages = list(polib.pofile(cleaned, encoding="utf-8", klass=_WithHeader))
    except OSError as error:
        found = re.search(r"line (\d+)", str(error))
        number = int(found[1]) if found else 1
        raise DocumentError(number, f"unexpected line in an entry: {lines[number - 1].strip()[:40]}") from None
    bounds = pairwise([*(max(message.linenum - 1, 0) for message in messages), len(lines)])
    entries = [Entry(m, start + 1, lines[start:end]) for m, (start, end) in zip(messages, bounds, strict=True)]
    for entry in entries:
        entry.check()
    return entries
