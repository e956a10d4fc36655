import gzip
import itertools
import math
from collections import Counter

import arpa
import kaldifst
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nat_ctc.ctc.reference import collapse
from nat_ctc.search.arpa import automaton_of, read_arpa
from nat_ctc.search.automaton import prefix_weights, steps
from nat_ctc.search.graphs import lexicon, read_graph
from nat_ctc.search.kneser_ney import estimate
from nat_ctc.search.prefixes import Fusion, prefix_beam_search
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import BLANK, EOS, PAD, PLACEHOLDERS, UNK, Subwords


@pytest.fixture(scope="module")
def subwords(data):
    return Subwords.load(data)


def weight(automaton, ids):
    return prefix_weights(automaton, np.array(ids, np.int64))[-1]


def test_scores_agree_with_an_independent_reader(data, subwords, arpa_file):
    ours, [theirs] = read_arpa(arpa_file, subwords), arpa.loadf(arpa_file, encoding="utf-8")
    for name in ("test.de", "test.en"):  # English backs off all the time
        for ids in subwords.encode(list(read_lines(data / "text" / name))):
            expected = theirs.log_s(tuple(map(subwords.piece, ids))) * math.log(10)
            assert weight(ours, ids) == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.lists(st.integers(UNK, 7), max_size=9), min_size=1, max_size=40), st.integers(1, 5))
def test_every_context_has_a_distribution(sentences, order):
    model, following = automaton_of(estimate(sentences, 9, order), 9, ""), np.arange(EOS, 9)
    for state in range(len(model.finals)):
        assert np.exp(steps(model, np.full(len(following), state), following)[1]).sum() == pytest.approx(1, abs=1e-4)


def test_kneser_ney_by_hand():
    # Too few counts to estimate discounts, so a count of 1 gives up 0.5 and a count of 2 gives up 1.
    unigrams, bigrams = estimate([[3, 4], [3]], 5, 2)
    # 3 follows one word, 4 one, and </s> two: 2 of 4 are spread over the three symbols.
    assert dict(zip(unigrams.symbols[1:, 0], 10 ** unigrams.log_probs[1:], strict=True)) == pytest.approx(
        {EOS: 1 / 4 + 1 / 6, 3: 1 / 8 + 1 / 6, 4: 1 / 8 + 1 / 6}
    )
    assert bigrams.symbols[0].tolist() == [BLANK, 3]
    assert 10 ** bigrams.log_probs[0] == pytest.approx(1 / 2 + (1 / 8 + 1 / 6) / 2)
    assert PAD not in unigrams.symbols


def test_a_file_as_kenlm_writes_it(subwords, tmp_path):
    [[der], [hund], [other, *_]] = subwords.encode(["der", "Hund", "Katze"])
    text = (
        "\\data\\\nngram 1=5\nngram 2=2\n\n\\1-grams:\n-2\t<unk>\t0\n0\t<s>\t-0.5\n-1\t</s>\t0\n-0.7\t▁der\t-0.25\n"
        "-0.9\t▁Hund\t-0.1\n\n\\2-grams:\n-0.3\t<s> ▁der\n-0.2\t▁der ▁Hund\n\n\\end\\\n"
    )
    (path := tmp_path / "lm.arpa.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    model = read_arpa(path, subwords)
    assert weight(model, [der, hund]) / math.log(10) == pytest.approx(-0.3 - 0.2 - 0.1 - 1)
    assert weight(model, [der, other]) / math.log(10) == pytest.approx(-0.3 - 0.25 - 2 - 1)
    for damaged, message in [
        (text.replace("▁Hund", "Dackelhund"), "line 10: 'Dackelhund' is not one of the translator's subwords"),
        (text.replace("▁Hund", "H").replace("▁der", "d"), "over characters"),
        (text[: text.index("-0.2\t")], "not a whole ARPA file"),
        ("mmap lm", "binary format"),
    ]:
        (path := tmp_path / "bad.arpa").write_text(damaged, "utf-8")
        with pytest.raises(ValueError, match=message):
            read_arpa(path, subwords)


@pytest.fixture(scope="module")
def graph(subwords, tmp_path_factory):
    """Not deterministic, and with an epsilon: any 3s and then 4, at a cost of 1; or 3 5, at a cost of 0.5."""
    path = tmp_path_factory.mktemp("graph") / "g.fst"
    kaldifst.compile("0 1 0 1\n1 1 3\n1 2 4\n0 3 3 0.25\n3 2 5 0.25\n2", acceptor=True).write(str(path))
    return read_graph(path, subwords)


def graph_weight(tokens):
    return -0.5 if tokens == (3, 5) else -1 if tokens[-1:] == (4,) and set(tokens[:-1]) <= {3} else -math.inf


@given(frames=st.integers(1, 5), seed=st.integers(0, 999), with_graph=st.booleans())
def test_an_unbounded_beam_equals_enumeration(graph, frames, seed, with_graph):
    rng, symbols = np.random.default_rng(seed), np.array([BLANK, 3, 4, 5])
    probs = rng.dirichlet(np.ones(4), frames).astype(np.float32)
    model = automaton_of(estimate(rng.integers(3, 6, (9, 4)).tolist(), 6, 3), 6, "")
    fusion = Fusion(model, 0.7, length_bonus=0.4)._replace(**{"graph": graph} if with_graph else {})
    masses = Counter()
    for path in itertools.product(range(4), repeat=frames):
        masses[tuple(collapse(symbols[list(path)].tolist(), BLANK))] += probs[range(frames), path].prod()
    expected = {
        tokens: math.log(mass)
        + 0.7 * weight(model, tokens)
        + 0.4 * len(tokens)
        + (graph_weight(tokens) if with_graph else 0)
        for tokens, mass in masses.items()
    }
    order = np.column_stack([np.zeros(frames, int), 1 + np.argsort(-probs[:, 1:])])
    found = prefix_beam_search(symbols[order], np.log(np.take_along_axis(probs, order, 1)), 1000, fusion)
    assert found == pytest.approx({tokens: score for tokens, score in expected.items() if score > -math.inf}, abs=1e-4)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert all(math.log(masses[y]) + fusion.score(y) == pytest.approx(found[y], abs=1e-4) for y in found)


def test_a_graph_with_a_symbol_table(subwords, tmp_path):
    table, path = kaldifst.SymbolTable(), tmp_path / "g.fst"
    for name in ("<eps>", "▁Hund", "Dackelhund"):
        table.add_symbol(name)
    kaldifst.compile("0 1 ▁Hund 2\n1", acceptor=True, isymbols=table, keep_isymbols=True).write(str(path))
    assert weight(read_graph(path, subwords), subwords.encode(["Hund"])[0]) == -2
    kaldifst.compile("0 1 Dackelhund\n1", acceptor=True, isymbols=table, keep_isymbols=True).write(str(path))
    with pytest.raises(ValueError, match="'Dackelhund', which is not one of the translator's subwords"):
        read_graph(path, subwords)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(ValueError, match="damaged"):
        read_graph(path, subwords)


def test_a_negative_cost_cycle_is_allowed_only_if_it_has_a_label(subwords, tmp_path):
    path = tmp_path / "g.fst"
    kaldifst.compile("0 0 3\n0 1 3 -1\n1 0 4 -1\n0 0 4 0.5\n0", acceptor=True).write(str(path))
    assert [weight(read_graph(path, subwords), text) for text in ([3, 4, 3, 4], [4, 3])] == pytest.approx([4, -0.5])
    kaldifst.compile("0 1 0 -1\n1 0 0 0.5\n0 0 3\n0", acceptor=True).write(str(path))
    with pytest.raises(ValueError, match="loop of epsilon arcs"):
        read_graph(path, subwords)


def test_a_lexicon_takes_its_words_and_no_others(subwords):
    graph = lexicon(["der", "Hund", "Hundeleine", "Öl", "sieht"], subwords)
    for text in ("Der Hund sieht Öl, der Hundeleine.", "der Hund,Hund", ""):
        assert weight(graph, subwords.encode([text])[0]) == 0
    for text in ("Der Hunde", "Katze", "derHund", "Der Hundeleineder"):
        assert weight(graph, subwords.encode([text])[0]) == -math.inf
    assert weight(graph, [subwords.space, PLACEHOLDERS[0], *subwords.encode(["Hund"])[0]]) == 0
