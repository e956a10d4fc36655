"""Restore the characters that a teacher's vocabulary lacks. For example, T5 has no piece for Ä, Ö or braces."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import groupby, takewhile

from nat_ctc.text.verbatim import MAY_HAVE_SPAN, Kind, Verbatim

UNKNOWN = "\ufffd"  # marks each unknown piece in a teacher's raw output
_WORD = re.compile(rf"[\w{UNKNOWN}]+")
_MAX_RIGHT_CONTEXT = 6  # letters after the unknown piece; two before it are used
_MIN_AGREEMENT = 0.9  # letters are restored from a context only if this share of its occurrences have them


def _contexts(word: str, at: int) -> Iterator[tuple[str, str]]:
    """The (left, right) contexts of `word[at]`, longest first. A space marks the start or the end of the word."""
    left, right = f" {word[:at]}"[-2:], f"{word[at + 1 :]} "
    return ((left, right[:size]) for size in range(min(len(right), _MAX_RIGHT_CONTEXT), 0, -1))


class Repair:
    """Repairs a teacher's raw translations.

    `can_write` tells whether the teacher's vocabulary has a character. `real_text` returns human-written lines in the
    target language, and is called only if needed.
    """

    def __init__(self, can_write: Callable[[str], bool], real_text: Callable[[], Iterable[str]]) -> None:
        self._can_write, self._real_text, self._verbatim = cache(can_write), real_text, Verbatim()

    def __call__(self, source: str, target: str) -> str | None:
        """The teacher's raw `target` with its characters and spans restored, or None if that is not possible."""
        restored = self._restore_characters(source, target) if UNKNOWN in target else target
        if restored is None or not MAY_HAVE_SPAN.search(source):
            return restored
        for word in re.findall(r"\w+", source):  # a teacher's normaliser turns m² into m2
            if (plain := unicodedata.normalize("NFKC", word)) != word and plain not in source:
                restored = restored.replace(plain, word)
        return self._restore_spans(source, restored)

    def _masked(self, text: str) -> tuple[str, list[str]]:
        """The text with UNKNOWN for each run of characters that the teacher cannot write, and those runs."""
        parts = [("".join(run), is_known) for is_known, run in groupby(text, self._can_write)]
        return "".join(run if is_known else UNKNOWN for run, is_known in parts), [r for r, known in parts if not known]

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], Counter[str]]:
        """For each context in real text, the counts of the unwritable letters that occur in it."""
        found = defaultdict[tuple[str, str], Counter[str]](Counter)
        for word, count in Counter(word for line in self._real_text() for word in _WORD.findall(line)).items():
            masked, runs = self._masked(word)
            for mark, run in zip(re.finditer(UNKNOWN, masked), runs, strict=True):
                for context in _contexts(masked, mark.start()):
                    found[context][run] += count
        return dict(found)

    def _from_real_text(self, word: str, at: int) -> str | None:
        for context in _contexts(word, at) if len(word) > 1 else ():
            if (counts := self._spellings.get(context)) and "".join(context).strip():
                [(run, count)] = counts.most_common(1)
                return run if count >= _MIN_AGREEMENT * counts.total() else None
        return None

    def _restore_characters(self, source: str, target: str) -> str | None:
        """Letters come from a similar word in the source, or else from real text.

        Symbols come from the source, in order.
        """
        masked, runs = self._masked(source)
        in_source = list(zip(_unknown_positions(masked), runs, strict=True))
        letters = [(place, run) for place, run in in_source if any(map(str.isalpha, run))]
        symbols = [run for _, run in in_source if not any(map(str.isalpha, run))]
        found = [
            _from_source(word, at, letters) or self._from_real_text(word, at) for word, at in _unknown_positions(target)
        ]
        # The pieces that are left must match the source's symbols one to one, unless those are all the same symbol.
        if found.count(None) not in (0, len(symbols)) and (None not in found or len(set(symbols)) != 1):
            return None
        found_letters, next_symbols = iter(found), iter(symbols * len(found))
        return re.sub(UNKNOWN, lambda _: next(found_letters) or next(next_symbols), target)

    def _restore_spans(self, source: str, target: str) -> str | None:
        """A teacher may translate a format field or an address, as in `{{ Grenze }}`. Put back the source's."""
        for kind in Kind.FIELD, Kind.ADDRESS:
            wanted = [source[start:end] for start, end, found in self._verbatim.find(source) if found == kind]
            if missing := [span for span in wanted if target.count(span) < wanted.count(span)]:
                ranges = [(start, end) for start, end, found in self._verbatim.find(target) if found == kind]
                changed = [(start, end) for start, end in ranges if target[start:end] not in wanted]
                if len(changed) != len(missing):
                    return None
                for (start, end), span in reversed(list(zip(changed, missing, strict=True))):
                    target = target[:start] + span + target[end:]
        return target


def _unknown_positions(text: str) -> Iterator[tuple[str, int]]:
    """For each unknown piece, its word and its index in that word."""
    return ((word, at) for word in _WORD.findall(text) for at, letter in enumerate(word) if letter == UNKNOWN)


def _from_source(word: str, at: int, letters: list[tuple[tuple[str, int], str]]) -> str | None:
    """The unwritable letters of the source word that is most similar around `word[at]`, if it is similar enough."""

    def matching_letters(other: str, index: int) -> int:
        before, after = (word[:at][::-1], other[:index][::-1]), (word[at + 1 :], other[index + 1 :])
        return sum(sum(takewhile(bool, map(str.__eq__, *side, strict=False))) for side in (before, after))

    similar = [
        (matching_letters(*place), run)
        for place, run in letters
        if matching_letters(*place) >= min(len(place[0]) - 1, 3)
    ]
    best = max(similar, key=lambda found: found[0], default=None)
    return best[1] if best and (best[0] or len(word) == 1) else None
