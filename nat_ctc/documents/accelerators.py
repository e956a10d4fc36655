"""Keyboard accelerators (mnemonics) in menu labels, as in `&File` and `Save _As`."""

import re
import unicodedata

from nat_ctc.documents.runs import map_text
from nat_ctc.text.markup import Marked

_MARKED_WORD = re.compile(r"(?<![^\s(-])([^\W\d_]*+)([&_])([^\W\d_]++)(?![\w;=&])")
_WORD = re.compile(r"(?<![^\s(-])[^\W\d_]++(?![\w=/@]|\.\w)")  # not in a format field, an address or a reference
_MAX_LABEL_WORDS = 10


def split_accelerator(text: str) -> tuple[str, str]:
    """Split `&File` into the label `File` and the accelerator `&F`.

    Text such as R&D or file_name has no accelerator.
    """
    composed = unicodedata.normalize("NFC", text)
    matches = list(_MARKED_WORD.finditer(composed))
    if len(matches) != 1 or "\n" in text or len(text.split()) > _MAX_LABEL_WORDS:
        return text, ""
    before, mark, after = matches[0].groups()
    label = composed[: matches[0].start(2)] + composed[matches[0].end(2) :]
    is_word = not before or (before + after).istitle() or (mark == "&" and after.islower())
    is_label = mark == "&" or label[0].isupper()
    return (label, mark + after[0]) if is_word and is_label else (text, "")


def with_accelerator(run: Marked, accelerator: str) -> Marked:
    """Put the accelerator on the same letter in the translation, ideally at a word's start, else on the first one."""
    if not accelerator:
        return run
    mark, key = accelerator[0], accelerator[1]
    # A literal & or _ is escaped by doubling it.
    run = map_text(run, lambda text: re.sub(rf"(?<!\S){mark}(?!\S)", mark * 2, text))
    letters = [
        (letter.lower() != key.lower(), offset > 0, index, word.start() + offset)
        for index, piece in enumerate(run)
        if isinstance(piece, str)
        for word in _WORD.finditer(piece)
        for offset, letter in enumerate(word[0])
        if letter.lower() != letter.upper()
    ]
    if not letters:  # append it, as is the convention in Chinese, Japanese and Korean
        return [*run, f"({mark}{key.upper()})"]
    *_, index, position = min(letters)
    text = str(run[index])
    return [*run[:index], text[:position] + mark + text[position:], *run[index + 1 :]]
