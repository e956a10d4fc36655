"""The lattice recursion for one sentence on a CPU, SIMD across target positions. It needs no torch.

docs/loss.md derives it. Target position u has a blank state, followed by the state of label u.

Memory layout: a state array is (2, rows * positions), with positions padded to whole vectors. Its first plane holds
log weights and its second entropies; in the backward pass they hold posteriors and gradients. For EsCTC, row a holds
the paths whose current segment is at most a frames old, so row 0 is always empty. Without a limit on segments there is
only row 1, which continues from itself.

The forward pass saves each merge's share and entropy slope on a `tape`, which the backward pass reads in reverse.
"""

from typing import Any

import numpy as np

from nat_ctc.jit.functions import exp, inlined, log1p, maximum, total, whole_vectors
from nat_ctc.jit.lanes import LANES, count, lane, like, load, read, store, where
from nat_ctc.jit.scratch import SLACK, aligned, take

Array = np.ndarray
ALL_PATHS = 60.0  # a pruning threshold (`reach`) in nats, past which a set of paths is below float64's precision
BEST_PATH = 0.0  # the threshold that keeps only the Viterbi path
_TAPE_STEP = 4 * LANES  # values saved for one vector of positions: two merges, each with a share and a slope


@inlined
def _merge(first: Any, second: Any, reach: float, tape: Any, at: int) -> Any:
    """Merge two sets of paths, each given as (log weight, entropy), and save on the tape what `_split` needs.

    A set that is `reach` nats or more below the other is dropped, so a reach of 0 keeps only the best path.
    """
    (a, entropy_a), (b, entropy_b) = first, second
    difference = like(where(a == b, 0.0, a - b), tape)
    gap = maximum(difference, 0.0 - difference)
    near = gap < reach
    difference, gap = where(near, difference, 0.0), where(near, gap, 0.0)
    ratio = where(near, exp(0.0 - gap), 0.0)
    smaller_share, log_gain = ratio / (ratio + 1.0), log1p(ratio)
    share = where(a >= b, 1.0 - smaller_share, smaller_share)
    entropy_difference = entropy_a - entropy_b
    store(tape, at, share)
    store(tape, at + LANES, smaller_share * (1.0 - smaller_share) * (like(entropy_difference, tape) - difference))
    return maximum(a, b) + log_gain, entropy_b + share * entropy_difference + (log_gain + gap * smaller_share)


@inlined
def _split(flow: Any, entropy_weight: float, tape: Any, at: int) -> Any:
    """The backward pass of `_merge`: divide a (posterior, gradient) pair between the two sets that were merged."""
    posterior, gradient = flow
    share, slope = load(tape, at), load(tape, at + LANES)
    first = posterior * share, gradient * share + posterior * slope * entropy_weight
    return first, (posterior - first[0], gradient - first[1])


@inlined
def _load_pair(state: Any, at: int) -> Any:
    return load(state, at), load(state, at + state.shape[1])


@inlined
def _store_pair(state: Any, at: int, pair: Any) -> None:
    store(state, at, pair[0])
    store(state, at + state.shape[1], pair[1])


@inlined
def _add_pairs(first: Any, second: Any) -> Any:
    return first[0] + second[0], first[1] + second[1]


@inlined
def _where_pairs(mask: Any, first: Any, second: Any) -> Any:
    return where(mask, first[0], second[0]), where(mask, first[1], second[1])


@inlined
def _flush_to_zero(flow: Any) -> Any:
    """Zero tiny posteriors and their gradients, which would otherwise decay into slow subnormal numbers."""
    return _where_pairs(flow[0] < 1e-30, (0.0, 0.0), flow)


@inlined
def _forward(
    scores: Array,
    frames: int,
    time_stride: int,
    index: Array,
    prior: Array,
    repeats: Array,
    ages: int,
    age_step: int,
    reach: float,
    tape: Array,
    scratch: Array,
) -> tuple[float, float]:
    """The log weight and entropy of all paths.

    Column u's score in frame t is `scores.flat[t * time_stride + index[u]]`. `repeats[u]` is 1 where label u equals the
    label before it. Row `age` continues from row `age - age_step`.
    """
    labels, width = len(index) - 1, len(repeats)
    row = width + LANES
    blank_states, scratch = take(scratch, (2, (ages + 1) * row))
    label_states, scratch = take(scratch, (2, (ages + 1) * row))
    blank_states[0], label_states[0] = -np.inf, -np.inf
    top = ages * row
    label_states[0, top] = 0.0  # index 0 is the start state, and index u + 1 the state of label u
    emissions = scratch[:row]
    emissions[:] = -np.inf
    at = 0
    for t in range(frames):
        for u in range(labels + 1):
            emissions[u] = read(scores, t * time_stride + index[u]) - prior[u]
        # Positions and ages go from high to low, so that each state is read before it is overwritten.
        for u in range(width - LANES, -1, -LANES):
            entering, repeated = _load_pair(label_states, top + u), load(repeats, u) > 0.0
            for age in range(ages, 0, -1):
                previous = (age - age_step) * row + u
                blank = _load_pair(blank_states, previous)
                either = _merge(blank, entering, reach, tape, at)
                entering_label = _where_pairs(repeated, blank, either)
                label = _merge(_load_pair(label_states, previous + 1), entering_label, reach, tape, at + 2 * LANES)
                _store_pair(blank_states, age * row + u, (either[0] + emissions[0], either[1]))
                _store_pair(label_states, age * row + u + 1, (label[0] + load(emissions, u + 1), label[1]))
                at += _TAPE_STEP
        label_states[0, top] = -np.inf
    # The label comes first, so that a tied best path ends on it, as in torchaudio.
    weight, entropy = _merge(
        _load_pair(label_states, top + labels), _load_pair(blank_states, top + labels), reach, tape, at
    )
    return lane(weight, 0), lane(entropy, 0)


@inlined
def _backward(
    flow: Array,
    labels: int,
    repeats: Array,
    ages: int,
    age_step: int,
    entropy_weight: float,
    tape: Array,
    scratch: Array,
) -> float:
    """Fill one sentence's `flow` (T, U + 1) from the tape. Returns the expected number of blank frames."""
    width = len(repeats)
    row = width + LANES
    blank_states, scratch = take(scratch, (2, (ages + 1) * row))
    label_states, scratch = take(scratch, (2, (ages + 1) * row))
    entered, scratch = take(scratch, (2, row))
    label_gradients = scratch[:row]
    top, at = ages * row, len(flow) * ages * width * 4
    zero = like(0.0, label_gradients)
    zeros, end = (zero, zero), where(count() == 0, 1.0, zero)
    final_label, final_blank = _split((end, end), entropy_weight, tape, at)
    _store_pair(blank_states, top + labels, final_blank)
    _store_pair(entered, labels, final_label)
    blank_frames = 0.0
    for t in range(len(flow) - 1, -1, -1):
        all_blanks = zeros
        for u in range(0, width, LANES):
            repeated = load(repeats, u) > 0.0
            leaving, entering, all_ages = _load_pair(entered, u + 1), zeros, zero
            for age in range(1, ages + 1):
                at -= _TAPE_STEP
                here, previous = age * row + u, (age - age_step) * row + u
                blank, label = _load_pair(blank_states, here), _load_pair(label_states, here)
                if age == ages:
                    label = _add_pairs(label, leaving)
                    _store_pair(blank_states, here, zeros)
                    _store_pair(label_states, here, zeros)
                blank, label = _flush_to_zero(blank), _flush_to_zero(label)
                all_blanks, all_ages = _add_pairs(all_blanks, blank), all_ages + label[1]
                from_same_label, entering_label = _split(label, entropy_weight, tape, at + 2 * LANES)
                either = _add_pairs(blank, _where_pairs(repeated, zeros, entering_label))
                from_blank, from_previous_label = _split(either, entropy_weight, tape, at)
                _store_pair(
                    blank_states, previous, _add_pairs(from_blank, _where_pairs(repeated, entering_label, zeros))
                )
                _store_pair(label_states, previous, from_same_label)
                entering = _add_pairs(entering, from_previous_label)
            _store_pair(entered, u, entering)
            store(label_gradients, u, all_ages)
        blank_frames += total(all_blanks[0])
        flow[t, 0] = total(all_blanks[1])
        for u in range(labels):
            flow[t, u + 1] = label_gradients[u]
        flow[t, labels + 1 :] = 0.0
    return blank_frames


@inlined
def _state_size(width: int, ages: int) -> int:
    """The number of values that `_backward` takes from its scratch memory. `_forward` takes fewer."""
    return (4 * (ages + 1) + 3) * (width + LANES)


@inlined
def scratch_size(frames: int, labels: int, limit: int, flow: Array) -> int:
    """The number of float64 values that `strided_lattice` needs as scratch memory."""
    width, ages = whole_vectors(labels + 1), max(limit, 1)
    tape = frames * ages * width * 4 + _TAPE_STEP
    return SLACK + 3 * width + _state_size(width, ages) + tape * flow.itemsize // 8


@inlined
def strided_lattice(
    scores: Array,
    time_stride: int,
    symbol_stride: int,
    gathered: bool,
    columns: Array,
    frames: int,
    labels: int,
    limit: int,
    log_prior: Array,
    entropy_weight: float,
    reach: float,
    summary: Array,
    flow: Array,
    scratch: Array,
) -> None:
    """`Backend.run_lattice` for one sentence. `scores` is read as a flat array, with the given strides in elements.

    It allocates nothing, so it can run in a parallel loop.
    """
    width = whole_vectors(labels + 1)
    ages, age_step = (limit, 1) if limit else (1, 0)
    tables, scratch = take(aligned(scratch), (3, width))
    index, prior, repeats = tables[0, : labels + 1].view(np.int64), tables[1], tables[2]
    for u in range(labels + 1):
        index[u] = (u if gathered else columns[u]) * symbol_stride
        if len(log_prior):
            prior[u] = log_prior[columns[u]]
        if u < labels:
            repeats[u] = columns[u + 1] == columns[u]
    tape = scratch[_state_size(width, ages) :].view(flow.dtype)
    weight, entropy = _forward(scores, frames, time_stride, index, prior, repeats, ages, age_step, reach, tape, scratch)
    summary[0], summary[1], summary[2] = weight, 0.0, 0.0
    flow[frames if weight != -np.inf else 0 :] = 0.0
    if weight != -np.inf:
        summary[1] = entropy
        summary[2] = _backward(flow[:frames], labels, repeats, ages, age_step, entropy_weight, tape, scratch)


@inlined
def sentence_lattice(
    scores: Array,
    gathered: bool,
    columns: Array,
    frames: int,
    labels: int,
    limit: int,
    log_prior: Array,
    entropy_weight: float,
    reach: float,
    summary: Array,
    flow: Array,
) -> None:
    """`strided_lattice` of contiguous (T, C) `scores`. It allocates, so it must not run in a parallel loop."""
    scratch = np.empty(scratch_size(frames, labels, limit, flow))
    strided_lattice(
        scores, scores.shape[1], 1, gathered, columns, frames, labels, limit, log_prior, entropy_weight, reach,
        summary, flow, scratch,
    )  # fmt: skip
