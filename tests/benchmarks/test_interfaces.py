"""A comparison is fair only if both sides translate the same sentences."""

import pytest

from benchmarks.interfaces import FORMATS, glossary
from nat_ctc.documents import translate_document
from nat_ctc.text.glossary import Glossary

LINES = [
    "The old gardener bought apples & pears for the market.",
    'She wrote "3 < 4" on the whiteboard, and then [left] the building without a word to anybody.',
    "Nobody answered.",
]


@pytest.mark.parametrize("name", FORMATS)
def test_a_document_holds_each_sentence_once_and_an_inline_element(name, tmp_path):
    suffix, write = FORMATS[name]
    (path := tmp_path / f"document{suffix}").write_text(write(LINES), "utf-8")
    seen = []

    def translate(runs):
        seen.extend(runs)
        return runs

    translate_document(path, translate, ("en", "de"))
    assert ["".join(piece for piece in run if isinstance(piece, str)) for run in seen] == LINES
    assert sum(not isinstance(piece, str) for piece in seen[0]) == 2


def test_a_large_glossary_matches_the_same_words_as_a_small_one():
    small, large = glossary(LINES, 10), glossary(LINES, 5000)
    assert (len(small), len(large)) == (10, 5000)
    first, second = (list(map(Glossary(terms.items(), "en").find, LINES)) for terms in (small, large))
    assert first == second
    assert all(first)
