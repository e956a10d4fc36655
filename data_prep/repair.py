"""Restore what a teacher cannot write. T5, for one, has no piece for Ä, Ö or braces."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import groupby, takewhile

from nat_ctc.text.verbatim import HINT, Kind, Verbatim

UNKNOWN = "\ufffd"  # in a teacher's raw output, for each unknown piece
_WORD = re.compile(rf"[\w{UNKNOWN}]+")
_CONTEXT = 6  # letters on either side
_SURE = 0.9  # the share of its uses in which a context must have the same letters


def _contexts(word: str, at: int) -> Iterator[tuple[str, str]]:
    """Around `word[at]`, from the longest to the shortest. A space stands for an end of the word."""
    left, right = f" {word[:at]}"[-2:], f"{word[at + 1 :]} "
    return ((left, right[:size]) for size in range(min(len(right), _CONTEXT), 0, -1))


class Repair:
    """For a teacher that `can_write` some characters. `real_text` gives lines in the target language, if needed."""

    def __init__(self, can_write: Callable[[str], bool], real_text: Callable[[], Iterable[str]]) -> None:
        self._can_write, self._real_text, self._verbatim = cache(can_write), real_text, Verbatim()

    def __call__(self, source: str, target: str) -> str | None:
        """The teacher's raw `target` made whole, or None if that is not possible."""
        restored = self._with_characters(source, target) if UNKNOWN in target else target
        if restored is None or not HINT.search(source):
            return restored
        for word in re.findall(r"\w+", source):  # a teacher's normaliser turns m² into m2
            if (plain := unicodedata.normalize("NFKC", word)) != word and plain not in source:
                restored = restored.replace(plain, word)
        return self._with_spans(source, restored)

    def _masked(self, text: str) -> tuple[str, list[str]]:
        """The text as the teacher would write it, and what each unknown piece stands for."""
        parts = [("".join(run), is_known) for is_known, run in groupby(text, self._can_write)]
        return "".join(run if is_known else UNKNOWN for run, is_known in parts), [r for r, known in parts if not known]

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], Counter[str]]:
        """How often real text has which unwritable letters in each context."""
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
                return run if count >= _SURE * counts.total() else None
        return None

    def _with_characters(self, source: str, target: str) -> str | None:
        """Letters come from a like word in the source, else from real text. Signs come from the source, in order."""
        masked, runs = self._masked(source)
        shown = list(zip(_places(masked), runs, strict=True))
        letters = [(place, run) for place, run in shown if any(map(str.isalpha, run))]
        signs = [run for _, run in shown if not any(map(str.isalpha, run))]
        found = [_from_source(word, at, letters) or self._from_real_text(word, at) for word, at in _places(target)]
        if found.count(None) not in (0, len(signs)) and (None not in found or len(set(signs)) != 1):
            return None
        fillings, waiting = iter(found), iter(signs * len(found))
        return re.sub(UNKNOWN, lambda _: next(fillings) or next(waiting), target)

    def _with_spans(self, source: str, target: str) -> str | None:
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


def _places(text: str) -> Iterator[tuple[str, int]]:
    """Each unknown piece's word, and its index there."""
    return ((word, at) for word in _WORD.findall(text) for at, letter in enumerate(word) if letter == UNKNOWN)


def _from_source(word: str, at: int, letters: list[tuple[tuple[str, int], str]]) -> str | None:
    """The letters in the source's word that is most like this one, if most of its context is the same."""

    def shared(other: str, index: int) -> int:
        before, after = (word[:at][::-1], other[:index][::-1]), (word[at + 1 :], other[index + 1 :])
        return sum(sum(takewhile(bool, map(str.__eq__, *side, strict=False))) for side in (before, after))

    fitting = [(shared(*place), run) for place, run in letters if shared(*place) >= min(len(place[0]) - 1, 3)]
    best = max(fitting, key=lambda found: found[0], default=None)
    return best[1] if best and (best[0] or len(word) == 1) else None
