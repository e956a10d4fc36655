import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nat_ctc.text.lines import normalise
from nat_ctc.text.scores import lowercase_tokenise, repeated_words
from nat_ctc.text.subwords import UNK, Subwords
from nat_ctc_data_prep import grammar

HOSTILE = "<s> </s> <pad> <unk> <0x41> a\u2581b \u2581 c\u00a0d\te  f ½ m² ß ＡＢ ﬁ \u3000g"
SUBWORDS = Subwords.train([line for pair in grammar.pairs(200) for line in pair] + [HOSTILE] * 200, 600)


@settings(max_examples=300)
@example(HOSTILE)
@example("\u2581")
@given(st.text() | st.text(HOSTILE))
def test_any_line_round_trips_without_special_symbols(text):
    line = normalise(text)
    [ids] = SUBWORDS.encode([line])
    assert all(symbol > UNK for symbol in ids)
    assert SUBWORDS.decode(ids) == line


def test_normalising_keeps_compatibility_characters():
    assert normalise(f"\ufeff {HOSTILE} u\u0308\r") == f"{HOSTILE} ü"


@given(st.lists(st.integers(0, len(SUBWORDS) - 1)))
def test_whatever_a_model_emits_is_one_line(ids):
    assert len(SUBWORDS.decode(ids).splitlines()) <= 1


def test_word_numbers():
    [first, second] = SUBWORDS.encode(["Straßenbahn", "fährt."])
    assert SUBWORDS.word_numbers(first + second)[len(first) + 1 :] == [1] * (len(second) - 1)
    assert SUBWORDS.word_numbers(first) == [0] * len(first)


def test_a_script_with_more_characters_than_pieces():
    lines = ["".join(map(chr, range(start, start + 20))) for start in range(0x4E00, 0x5600, 10)]
    subwords = Subwords.train(lines, 400)
    assert len(subwords) <= 400
    assert [subwords.decode(ids) for ids in subwords.encode(lines)] == lines


def test_scores_for_papers():
    assert lowercase_tokenise(["Ein „Hund“, der läuft."], "de") == ["ein &quot; hund &quot; , der läuft ."]
    assert repeated_words(["a a b", "b c"]) == pytest.approx(20)
