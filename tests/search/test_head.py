"""Decoding with a label head, against the plainest ways to do it."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from nat_ctc.models.head import LabelHead
from nat_ctc.runtime.kernels import instruction_sets, loading
from nat_ctc.runtime.kernels.decoding import head_paths
from nat_ctc.search.greedy import collapse
from nat_ctc.search.head import CHOICES, MARGIN, best_labels, best_paths, hidden_layer, tables_of
from nat_ctc.search.head_scores import align_with_head
from nat_ctc.search.prefixes import prefix_beam_search


def gains(tables, path):
    history = ([0] * len(tables) + [*collapse(path)])[1 - len(tables) :]
    return tables[-1] @ hidden_layer(tables, np.array([history]))[0]


def left_to_right(logits, symbols, tables):
    path, columns = [], np.unique(symbols, return_index=True)[1]
    for row in logits:
        tried = [0, *sorted(columns[1:], key=lambda column: -row[column])[:CHOICES]]
        close = [column for column in tried if row[column] >= row.max() - MARGIN]
        path.append(symbols[max(close, key=lambda column: row[column] + gains(tables, path)[symbols[column]])])
    return path


@given(st.integers(1, 3), st.integers(1, 30), st.sampled_from([0.1, 3, 10]), st.integers(0, 999))
def test_greedy_decoding_goes_from_left_to_right(context, frames, spread, seed):
    rng = np.random.default_rng(seed)
    tables = rng.normal(size=(context + 1, 50, 16)).astype(np.float32)
    lists = [[0, *sorted(rng.choice(range(1, 50), size, replace=False))] for size in (1, 3, 20, 31)]
    symbols = np.array([np.pad(row, (0, 32 - len(row)), "edge") for row in lists], np.int32)
    logits = np.take_along_axis(spread * rng.normal(size=(4, frames, 50)), symbols[:, None], 2).astype(np.float32)
    expected = [left_to_right(*each, tables) for each in zip(logits, symbols, strict=True)]
    for each in instruction_sets.supported():
        favoured = logits + np.float32(2) * (np.arange(logits.shape[2]) == 0)
        assert head_paths(loading.load_kernels(each), logits, symbols, tables).tolist() == expected
        assert head_paths(loading.load_kernels(each), favoured, symbols, tables, blank_penalty=2).tolist() == expected
    assert best_paths(*best_labels(logits, symbols), tables).tolist() == expected


@pytest.mark.parametrize("context", [1, 2])
def test_beam_search_and_scores_sum_over_every_path(context):
    rng = np.random.default_rng(context)
    tables, logits = (rng.normal(size=shape).astype(np.float32) for shape in ((context + 1, 3, 4), (5, 3)))
    exact = {}
    for path in product(range(3), repeat=5):
        steps = [torch.tensor(logits[t] + gains(tables, path[:t])).log_softmax(0)[path[t]].item() for t in range(5)]
        exact[collapse(path)] = np.logaddexp(exact.get(collapse(path), -np.inf), sum(steps))
    assert prefix_beam_search(np.tile([0, 1, 2], (5, 1)), logits, 64, head=tables) == pytest.approx(exact, abs=1e-4)
    totals, confidences, origins = align_with_head(np.arange(3), logits, np.arange(5), tables, [*exact, (1, 1, 1, 1)])
    assert totals.tolist() == pytest.approx([*exact.values(), -np.inf], abs=1e-4)
    assert len(confidences) == len(origins) == sum(map(len, exact)) + 4 and confidences.max() <= 0
    assert align_with_head(np.arange(3), logits, np.arange(5), tables, [(1, 1, 1)])[2].tolist() == [0, 2, 4]


def test_the_tables_are_the_trained_head():
    head, embedding = LabelHead(8, 2).requires_grad_(False), torch.nn.Embedding(20, 8).requires_grad_(False)
    torch.nn.init.normal_(head.output.weight)
    tables = tables_of(embedding.weight.numpy(), head.inputs.weight.numpy(), head.output.weight.numpy())
    expected = head(torch.tensor([[5, 9, 7]]), embedding)[0] @ embedding.weight.T
    np.testing.assert_allclose([gains(tables, [5, 9, 7][:size]) for size in range(4)], expected, atol=1e-3)


@given(st.integers(1, 3), st.lists(st.integers(1, 2), max_size=4).map(tuple), st.integers(0, 999))
def test_confidences_and_origins_are_those_of_the_best_path(context, labels, seed):
    rng = np.random.default_rng(seed)
    tables, logits = (rng.normal(size=shape).astype(np.float32) for shape in ((context + 1, 3, 4), (7, 3)))

    def steps(path):
        return np.array([log_softmax(logits[t] + gains(tables, path[:t]))[path[t]] for t in range(7)])

    best = max((path for path in product(range(3), repeat=7) if collapse(path) == labels), key=lambda p: steps(p).sum())
    starts = [t for t in range(7) if best[t] not in (0, best[t - 1] if t else 0)]
    _, confidences, origins = align_with_head(np.arange(3), logits, np.arange(7), tables, [labels])
    assert origins.tolist() == starts
    np.testing.assert_allclose(confidences, steps(best)[starts], atol=1e-3)
