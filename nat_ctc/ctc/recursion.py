"""The lattice recursion for one sentence on a CPU, SIMD across target positions. It needs no torch.

docs/loss.md derives it. Position u has a blank state and, after it, the state of label u. Row a
of a state holds the paths whose current segment is at most a frames old, so row 0 is always
impossible; without a limit on segments, the single row 1 continues from itself.
"""

from typing import Any

import numpy as np

from nat_ctc.jit.functions import exp, inlined, log1p, maximum, total, whole_vectors
from nat_ctc.jit.lanes import LANES, count, lane, like, load, read, store, where
from nat_ctc.jit.scratch import SLACK, aligned, take

Array = np.ndarray
ALL_PATHS = 60.0  # a reach past which a set of paths is below float64's precision
BEST_PATH = 0.0
_TAPE = 4 * LANES  # two merges, each a share and a slope


@inlined
def _merge(first: Any, second: Any, reach: float, tape: Any, at: int) -> Any:
    """Join two sets of paths, each a log weight and an entropy, and tape what `_split` needs.

    A set that trails by `reach` or more counts as nothing, so a reach of 0 keeps the best path.
    """
    (a, entropy_a), (b, entropy_b) = first, second
    lead = like(where(a == b, 0.0, a - b), tape)
    gap = maximum(lead, 0.0 - lead)
    near = gap < reach
    lead, gap = where(near, lead, 0.0), where(near, gap, 0.0)
    ratio = where(near, exp(0.0 - gap), 0.0)
    lesser, gain = ratio / (ratio + 1.0), log1p(ratio)
    share = where(a >= b, 1.0 - lesser, lesser)
    surplus = entropy_a - entropy_b
    store(tape, at, share)
    store(tape, at + LANES, lesser * (1.0 - lesser) * (like(surplus, tape) - lead))
    return maximum(a, b) + gain, entropy_b + share * surplus + (gain + gap * lesser)


@inlined
def _split(flow: Any, entropy_weight: float, tape: Any, at: int) -> Any:
    """Undo a merge: divide a posterior and a gradient between the two sets that it joined."""
    posterior, gradient = flow
    share, slope = load(tape, at), load(tape, at + LANES)
    first = posterior * share, gradient * share + posterior * slope * entropy_weight
    return first, (posterior - first[0], gradient - first[1])


@inlined
def _get(state: Any, at: int) -> Any:
    return load(state, at), load(state, at + state.shape[1])


@inlined
def _put(state: Any, at: int, pair: Any) -> None:
    store(state, at, pair[0])
    store(state, at + state.shape[1], pair[1])


@inlined
def _plus(first: Any, second: Any) -> Any:
    return first[0] + second[0], first[1] + second[1]


@inlined
def _choose(mask: Any, first: Any, second: Any) -> Any:
    return where(mask, first[0], second[0]), where(mask, first[1], second[1])


@inlined
def _significant(flow: Any) -> Any:
    """Zero the flow that would otherwise decay into slow subnormal numbers."""
    return _choose(flow[0] < 1e-30, (0.0, 0.0), flow)


@inlined
def _forward(
    scores: Array,
    frames: int,
    time_step: int,
    index: Array,
    prior: Array,
    repeats: Array,
    ages: int,
    step: int,
    reach: float,
    tape: Array,
    scratch: Array,
) -> tuple[float, float]:
    """The log weight and entropy of all paths. Column u's score in frame t is at `t * time_step + index[u]`."""
    labels, width = len(index) - 1, len(repeats)
    row = width + LANES
    blanks, scratch = take(scratch, (2, (ages + 1) * row))
    done, scratch = take(scratch, (2, (ages + 1) * row))
    blanks[0], done[0] = -np.inf, -np.inf
    top = ages * row
    done[0, top] = 0.0  # done[u + 1] is the state of label u; done[0] is the start
    emitted = scratch[:row]
    emitted[:] = -np.inf
    at = 0
    for t in range(frames):
        for u in range(labels + 1):
            emitted[u] = read(scores, t * time_step + index[u]) - prior[u]
        # Downwards, so that each state is read before it is overwritten.
        for u in range(width - LANES, -1, -LANES):
            entering, repeated = _get(done, top + u), load(repeats, u) > 0.0
            for age in range(ages, 0, -1):
                before = (age - step) * row + u
                blank = _get(blanks, before)
                either = _merge(blank, entering, reach, tape, at)
                ready = _choose(repeated, blank, either)
                label = _merge(_get(done, before + 1), ready, reach, tape, at + 2 * LANES)
                _put(blanks, age * row + u, (either[0] + emitted[0], either[1]))
                _put(done, age * row + u + 1, (label[0] + load(emitted, u + 1), label[1]))
                at += _TAPE
        done[0, top] = -np.inf
    # The label comes first, so that a tied best path ends on it, as in torchaudio.
    weight, entropy = _merge(_get(done, top + labels), _get(blanks, top + labels), reach, tape, at)
    return lane(weight, 0), lane(entropy, 0)


@inlined
def _backward(
    flow: Array, labels: int, repeats: Array, ages: int, step: int, entropy_weight: float, tape: Array, scratch: Array
) -> float:
    """Fill one sentence's (T, U + 1) flow; return the expected number of blank frames."""
    width = len(repeats)
    row = width + LANES
    blanks, scratch = take(scratch, (2, (ages + 1) * row))
    states, scratch = take(scratch, (2, (ages + 1) * row))
    entered, scratch = take(scratch, (2, row))
    emitted = scratch[:row]
    top, at = ages * row, len(flow) * ages * width * 4
    zero = like(0.0, emitted)
    nothing, end = (zero, zero), where(count() == 0, 1.0, zero)
    by_label, by_blank = _split((end, end), entropy_weight, tape, at)
    _put(blanks, top + labels, by_blank)
    _put(entered, labels, by_label)
    blank_frames = 0.0
    for t in range(len(flow) - 1, -1, -1):
        all_blanks = nothing
        for u in range(0, width, LANES):
            repeated = load(repeats, u) > 0.0
            leaving, entering, all_ages = _get(entered, u + 1), nothing, zero
            for age in range(1, ages + 1):
                at -= _TAPE
                here, before = age * row + u, (age - step) * row + u
                blank, label = _get(blanks, here), _get(states, here)
                if age == ages:
                    label = _plus(label, leaving)
                    _put(blanks, here, nothing)
                    _put(states, here, nothing)
                blank, label = _significant(blank), _significant(label)
                all_blanks, all_ages = _plus(all_blanks, blank), all_ages + label[1]
                stayed, ready = _split(label, entropy_weight, tape, at + 2 * LANES)
                either = _plus(blank, _choose(repeated, nothing, ready))
                waited, new = _split(either, entropy_weight, tape, at)
                _put(blanks, before, _plus(waited, _choose(repeated, ready, nothing)))
                _put(states, before, stayed)
                entering = _plus(entering, new)
            _put(entered, u, entering)
            store(emitted, u, all_ages)
        blank_frames += total(all_blanks[0])
        flow[t, 0] = total(all_blanks[1])
        for u in range(labels):
            flow[t, u + 1] = emitted[u]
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
    tape = frames * ages * width * 4 + _TAPE
    return SLACK + 3 * width + _state_size(width, ages) + tape * flow.itemsize // 8


@inlined
def strided_lattice(
    scores: Array,
    time_step: int,
    symbol_step: int,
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
    """One sentence of `Backend.run_lattice`, whose `scores` are read flat with these steps. It allocates nothing."""
    width = whole_vectors(labels + 1)
    ages, step = (limit, 1) if limit else (1, 0)
    tables, scratch = take(aligned(scratch), (3, width))
    index, prior, repeats = tables[0, : labels + 1].view(np.int64), tables[1], tables[2]
    for u in range(labels + 1):
        index[u] = (u if gathered else columns[u]) * symbol_step
        if len(log_prior):
            prior[u] = log_prior[columns[u]]
        if u < labels:
            repeats[u] = columns[u + 1] == columns[u]
    tape = scratch[_state_size(width, ages) :].view(flow.dtype)
    weight, entropy = _forward(scores, frames, time_step, index, prior, repeats, ages, step, reach, tape, scratch)
    summary[0], summary[1], summary[2] = weight, 0.0, 0.0
    flow[frames if weight != -np.inf else 0 :] = 0.0
    if weight != -np.inf:
        summary[1] = entropy
        summary[2] = _backward(flow[:frames], labels, repeats, ages, step, entropy_weight, tape, scratch)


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
