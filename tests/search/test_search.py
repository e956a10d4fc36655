import itertools
import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from nat_ctc.ctc.reference import collapse
from nat_ctc.search.candidates import find_candidates
from nat_ctc.search.greedy import best_path
from nat_ctc.search.prefixes import prefix_beam_search
from nat_ctc.search.selection import select


def candidates(logits, first=1, count=99):
    return find_candidates(logits[None], torch.eye(logits.shape[1]), first, count)


def arrays(logits):
    return [field[0].numpy() for field in candidates(logits)[:2]]


def test_beam_search_sums_the_paths_that_greedy_decoding_misses():
    frames = arrays(torch.tensor([[0.6, 0.4]] * 2).log())
    assert best_path(*frames) == ()
    [(first, score), _] = prefix_beam_search(*frames, 2).items()
    assert (first, math.exp(score)) == ((1,), pytest.approx(0.64))


@given(frames=st.integers(1, 5), symbols=st.integers(2, 4), seed=st.integers(0, 999), beam=st.integers(1, 6))
def test_searches_against_enumeration(frames, symbols, seed, beam):
    logits = 2 * torch.randn(frames, symbols, generator=torch.Generator().manual_seed(seed))
    probs, expected = logits.double().softmax(1).numpy(), Counter()
    for path in itertools.product(range(symbols), repeat=frames):
        expected[tuple(collapse(path, 0))] += probs[range(frames), path].prod()
    assert best_path(*arrays(logits)) == tuple(collapse(logits.argmax(1).tolist(), 0))
    unbounded = {tokens: math.exp(score) for tokens, score in prefix_beam_search(*arrays(logits), 500).items()}
    assert unbounded == pytest.approx(dict(expected), rel=1e-4)
    narrow = prefix_beam_search(*arrays(logits), beam)
    assert len(narrow) == min(beam, len(expected))
    assert all(math.exp(score) <= expected[tokens] * 1.0001 for tokens, score in narrow.items())


@given(symbols=st.integers(4, 300), count=st.integers(1, 9), scale=st.sampled_from([1, 300]))
def test_candidates_are_the_blank_and_the_top_allowed_symbols(symbols, count, scale):
    logits = scale * torch.randn(7, symbols)
    found = candidates(logits, 3, count)
    expected = torch.nn.functional.pad(logits[:, 3:].topk(min(count, symbols - 3)).indices + 3, (1, 0))
    assert torch.equal(found.symbols[0], expected)
    assert_close(found.log_probs[0], logits.log_softmax(1).gather(1, expected), atol=1e-4, rtol=1e-5)


@given(
    size=st.integers(4, 3000), count=st.integers(1, 40), levels=st.sampled_from([1, 5, 10**6]), seed=st.integers(0, 99)
)
def test_selection_breaks_ties_towards_the_lowest_symbol(size, count, levels, seed):
    draws = torch.randint(levels, (3, size), generator=torch.Generator().manual_seed(seed))
    logits, count = draws.float().log(), min(count, size - 3)  # the lowest level is -inf
    symbols = torch.zeros(3, count + 1, dtype=torch.int64)
    select(logits.numpy(), 3, symbols.numpy())
    assert torch.equal(symbols[:, 1:], logits[:, 3:].argsort(dim=1, descending=True, stable=True)[:, :count] + 3)
