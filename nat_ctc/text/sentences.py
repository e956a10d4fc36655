"""Split a line into sentences."""

import re
from itertools import accumulate, pairwise

import sentencex

from nat_ctc.text.subwords import GAP
from nat_ctc.text.verbatim import Range

_MAY_END = re.compile(r"[.!?]\W{0,3} |[^\0-\u052f]")
_WINDOW = 20_000  # characters; on some texts, sentencex takes time quadratic in their length


def _starts(text: str, language: str) -> list[int]:
    try:  # sentencex panics on a multi-byte space before a full stop
        sentences = sentencex.segment(language, re.sub(r"\s", " ", text.replace(GAP, "0")))
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # the class cannot be imported
            raise
        return []
    return list(accumulate(map(len, sentences[:-1])))


def sentence_ranges(text: str, language: str) -> list[Range]:
    """Where each sentence starts and ends, without the spaces between them. There is at least one."""
    if not _MAY_END.search(text):
        return [(0, len(text))]
    cuts, first = [], 0
    while first < len(text):
        starts = [first + at for at in _starts(text[first : first + _WINDOW], language.split("_")[0])]
        # A full stop before a lowercase letter ends an abbreviation, and one with no space after it is inside a word.
        cuts += [at for at in starts if not text[at].islower() and (text[at - 1] == " " or text[at - 1] > "\u052f")]
        is_unfinished = first + _WINDOW < len(text) and starts and starts[-1] > first + _WINDOW // 2
        first = starts[-1] if is_unfinished else first + _WINDOW
    ranges = []
    for start, end in pairwise([0, *cuts, len(text)]):
        sentence = text[start:end].lstrip(" ")
        ranges.append((end - len(sentence), end - len(sentence) + len(sentence.rstrip(" "))))
    return ranges
