"""Find a glossary's terms in a source, and their translations in a target."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from nat_ctc.text.lines import normalise
from nat_ctc.text.markup import MARK

# A hyphen between letters counts as a space, and tags are ignored.
_TOKEN = re.compile(rf"[^\W_]+|(?!(?<=[^\W\d_])[-‐‑][^\W\d_])[^ \t\u00a0\u202f{MARK}]")
_ENGLISH_PLURALS = [
    ("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("ices", "ex"), ("ices", "ix"), ("ses", "sis"),
    ("men", "man"), ("children", "child"), ("people", "person"), ("feet", "foot"), ("teeth", "tooth"),
    ("mice", "mouse"), ("ria", "rion"), ("zzes", "z"),
]  # fmt: skip
_NO_PLURALS = frozenset({"does", "goods", "has", "his", "its", "means", "news", "this", "was", "yes"})
_UMLAUTS = {"a": "[aä]", "o": "[oö]", "u": "[uü]", " ": r"\w{0,3}[ -]?", "-": "[ -]?"}


def _key(token: str) -> str:
    return token.casefold().replace("’", "'")


def _singulars(word: str) -> Iterator[str]:
    for plural, singular in _ENGLISH_PLURALS if word not in _NO_PLURALS else ():
        stem = word.removesuffix(plural)
        is_possible = plural != "es" or stem.endswith(("s", "x", "z", "ch", "sh", "o"))
        if stem != word and is_possible and len(stem + singular) > 1 and not word.endswith("ss"):
            yield stem + singular


class Glossary:
    """Terms match as whole words, in any case, and in English also in the plural. Acronyms match only in capitals.

    A lookup goes word by word through hash tables, so its time does not depend on the number of terms.
    """

    def __init__(self, terms: Iterable[tuple[str, str]], language: str) -> None:
        self._is_english = language.split("_")[0] == "en"
        self._terms, self._prefixes = defaultdict[str, dict[str, str]](dict), set[str]()
        for pair in terms:
            if not all(isinstance(side, str) for side in pair):
                raise TypeError(f"A glossary maps strings to strings, not {pair[0]!r} to {pair[1]!r}.")
            source, target = (" ".join(normalise(side).split()) for side in pair)
            if not source or not target:
                raise ValueError(f"The glossary's entry {source or target!r} has only one side. Fill in the other.")
            key = ""
            for token in _TOKEN.findall(source):
                self._prefixes.add(key)
                key += f" {_key(token)}"
            if (other := self._terms[key].setdefault(source, target)) != target:
                raise ValueError(f"The glossary translates {source!r} as both {other!r} and {target!r}. Keep one.")

    def _translation(self, prefix: str, word: str, written: str) -> str | None:
        for form in (word, *(_singulars(word) if self._is_english else ())):
            if entries := self._terms.get(f"{prefix} {form}"):
                matching = [source for source in entries if not source.isupper() or written.startswith(source[:2])]
                if matching:  # given "Apple" and "apple", prefer the one whose case matches the text
                    return entries[max(matching, key=lambda source: (source == written, source[0] == written[0]))]
        return None

    def find(self, line: str) -> list[tuple[int, int, str]]:
        """Where each term starts and ends, and its translation, in order. Of terms that overlap, the longest wins."""
        tokens, found = [(*token.span(), _key(token[0])) for token in _TOKEN.finditer(line)], []
        for first, (start, _, _) in enumerate(tokens):
            prefix, last = "", first
            while prefix in self._prefixes and last < len(tokens):
                _, end, word = tokens[last]
                if target := self._translation(prefix, word, line[start:end]):
                    found.append((start, end, target))
                last += 1
                if self._is_english and last < len(tokens) and tokens[last][2] == "of":  # as in "points of sale"
                    forms = (word, *_singulars(word))
                    word = next((form for form in forms if f"{prefix} {form} of" in self._prefixes), word)
                prefix = f"{prefix} {word}"
        taken, chosen = bytearray(len(line)), []
        for start, end, target in sorted(found, key=lambda term: term[0] - term[1]):
            if not any(taken[start:end]):
                taken[start:end] = b"\1" * (end - start)
                chosen.append((start, end, target))
        return sorted(chosen)


@lru_cache(maxsize=4096)
def inflection_pattern(term: str) -> re.Pattern[str]:
    """A pattern that finds a target term in a translation, even if it is inflected or part of a compound."""
    stems = re.sub(r"(?<=\w{4})(?:e[nmrs]?|[ns])(?![^ ])", "", term.lower())
    pattern = "".join(_UMLAUTS.get(letter) or re.escape(letter) for letter in stems)
    return re.compile(pattern if len(stems) > 3 else rf"(?<!\w){pattern}(?=(?:e[nrs]?|[ns])?(?!\w))", re.IGNORECASE)
