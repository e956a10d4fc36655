"""Truecase ALL-CAPS text. A model has seen little of it in training, so it reads the words in their usual case."""

import re
from collections.abc import Iterator

from nat_ctc.text.subwords import Subwords
from nat_ctc.text.verbatim import Range

_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
_SENTENCE_START = re.compile(r"(?:^|[.!?] |\f)\W*$")
_MIN_LETTERS_PER_PIECE = 3  # a word that the model knows has pieces at least this long, on average


def _piece_counts(subwords: Subwords, *forms: str) -> list[int]:
    return [len(ids) for ids in subwords.encode(forms, threads=1)]


def is_known(subwords: Subwords, word: str) -> bool:
    """Whether the vocabulary suggests that the training text had `word`, in its usual case."""
    return min(_piece_counts(subwords, word.lower(), word.capitalize())) <= max(len(word) // _MIN_LETTERS_PER_PIECE, 1)


def _runs(line: str) -> Iterator[list[re.Match[str]]]:
    """The runs of consecutive ALL-CAPS words."""
    run: list[re.Match[str]] = []
    for word in _WORD.finditer(line):
        if word[0].isupper():
            run.append(word)
        elif run:
            # In "NOTE: I am here", "I" is spelt normally, and belongs to the words after it.
            is_usual = len(run[-1][0]) == 1 and line[run[-1].end() : word.start()].isspace()
            if run := run[:-1] if is_usual else run:
                yield run
            run = []
    if run:
        yield run


def _usual_case(subwords: Subwords, word: str, starts_sentence: bool) -> str:
    lower, capitalised, upper = _piece_counts(subwords, word.lower(), word.capitalize(), word)
    if len(word) > 1 and upper < min(lower, capitalised):
        return word
    is_capitalised = starts_sentence or capitalised < lower or re.match(r"I(['’]|$)", word)
    folded = word.capitalize() if is_capitalised else word.lower()
    return folded if len(folded) == len(word) else word


def truecase(subwords: Subwords, line: str) -> tuple[list[tuple[int, str]], list[Range], list[Range]]:
    """Returns the truecased words with offsets, the ALL-CAPS passages, and the acronyms that need placeholders."""
    words, passages, acronyms = [], [], []
    for run in _runs(line):
        long_words = [word for word in run if len(word[0]) > 1]
        pieces = _piece_counts(subwords, *(word[0] for word in long_words))
        is_ordinary_word = (
            len(word[0]) > 2
            and count > 1
            and is_known(subwords, word[0])
            and (len(run) > 1 or not _is_acronym_in_context(line, word))
            for word, count in zip(long_words, pieces, strict=True)
        )
        if any(is_ordinary_word) or (
            long_words and line.isupper() and (len(run) > 1 or _is_one_word_sentence(subwords, line, long_words[0]))
        ):
            passages.append((run[0].start(), run[-1].end()))
            for word in run:
                starts = bool(_SENTENCE_START.search(line, max(word.start() - 8, 0), word.start()))
                words.append((word.start(), _usual_case(subwords, word[0], starts)))
        else:
            acronyms += [
                word.span() for word, count in zip(long_words, pieces, strict=True) if count >= min(len(word[0]), 3)
            ]
    return words, passages, acronyms


def _is_one_word_sentence(subwords: Subwords, line: str, word: re.Match[str]) -> bool:
    """Whether a word that is short enough to be an acronym is a whole sentence instead, as "NO!" is."""
    return line.startswith((".", "!", "?"), word.end()) and is_known(subwords, word[0])


def _is_acronym_in_context(line: str, word: re.Match[str]) -> bool:
    """Whether a short word is an acronym although it spells a word, as in "the WHO" or "(SAP)"."""
    return len(word[0]) < 5 and line.endswith(("the ", "The ", "("), 0, word.start())
