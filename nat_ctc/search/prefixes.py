"""Greedy decoding and CTC prefix beam search, on NumPy arrays.

Both take one sentence's (T, K + 1) `symbols` and `log_probs`: each frame's blank, then its other
candidates from the best down.
"""

import numpy as np

from nat_ctc.jit.cache import compiled

Hypothesis = tuple[int, ...]


def best_path(symbols: np.ndarray, log_probs: np.ndarray) -> Hypothesis:
    """Take each frame's top symbol, merge repeats, then drop blanks. Ties go to the blank."""
    spoken = log_probs[:, 1] > log_probs[:, 0]
    path = np.where(spoken, symbols[:, 1], symbols[:, 0])
    spoken[1:] &= path[1:] != path[:-1]
    return tuple(path[spoken].tolist())


@compiled
def _search(symbols: np.ndarray, log_probs: np.ndarray, beam: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frames, choices = symbols.shape
    # A prefix is known by a hash, which also identifies its parent; masses are rescaled each frame.
    hashes, parents, last = np.zeros(beam, np.int64), np.zeros(beam, np.int64), np.full(beam, -1)
    silent, spoken = np.ones(beam), np.zeros(beam)  # its paths that end in a blank, and in its last symbol
    origins, appended = np.empty((frames, beam), np.int64), np.empty((frames, beam), np.int64)
    masses, staying, kept = np.empty((beam, choices)), np.empty(beam), np.empty(beam, np.int64)
    size, log_scale = 1, 0.0
    for t in range(frames):
        peak = log_probs[t].max()
        probs = np.exp((log_probs[t] - peak).astype(np.float64))
        # masses[i, 0] is prefix i as it is, and masses[i, c] is prefix i with candidate c appended.
        for i in range(size):
            masses[i, 0], staying[i] = (silent[i] + spoken[i]) * probs[0], 0.0
            for c in range(1, choices):
                repeats = symbols[t, c] == last[i]
                masses[i, c] = (silent[i] if repeats else silent[i] + spoken[i]) * probs[c]
                staying[i] += spoken[i] * probs[c] * repeats
        for i in range(size):
            for j in range(size):
                if parents[i] == hashes[j]:
                    for c in range(1, choices):
                        if symbols[t, c] == last[i]:
                            staying[i] += masses[j, c]
                            masses[j, c] = 0.0
            masses[i, 0] += staying[i]
        flat, found = masses[:size].ravel(), 0
        for entry in range(len(flat)):
            if flat[entry] > (flat[kept[beam - 1]] if found == beam else 0.0):
                found = min(found + 1, beam)
                at = found - 1
                while at and flat[entry] > flat[kept[at - 1]]:
                    kept[at] = kept[at - 1]
                    at -= 1
                kept[at] = entry
        if not found:  # only NaN or -inf scores leave nothing
            return np.zeros((1, 0), np.int64), np.zeros(1, np.int64), np.full(1, -np.inf)
        size, best = found, flat[kept[0]]
        old_hashes, old_parents, old_last = hashes.copy(), parents.copy(), last.copy()
        for n in range(size):
            i, c = divmod(kept[n], choices)
            origins[t, n], appended[t, n] = i, symbols[t, c] if c else -1
            if c:
                mixed = (old_hashes[i] + symbols[t, c] + 1) * 0x2545F4914F6CDD1D
                hashes[n], parents[n], last[n] = mixed ^ (mixed >> 29), old_hashes[i], symbols[t, c]
            else:
                hashes[n], parents[n], last[n] = old_hashes[i], old_parents[i], old_last[i]
            spoken[n] = (masses[i, c] if c else staying[i]) / best
            silent[n] = masses[i, c] / best - spoken[n]
        log_scale += peak + np.log(best)
    tokens, starts = np.empty((size, frames), np.int64), np.full(size, frames)
    for n in range(size):
        i = n
        for t in range(frames - 1, -1, -1):
            if appended[t, i] >= 0:
                starts[n] -= 1
                tokens[n, starts[n]] = appended[t, i]
            i = origins[t, i]
    return tokens, starts, np.log(silent[:size] + spoken[:size]) + log_scale


def prefix_beam_search(symbols: np.ndarray, log_probs: np.ndarray, beam: int) -> dict[Hypothesis, float]:
    """Up to `beam` translations, best first, each with the log probability of its paths that the beam kept."""
    tokens, starts, scores = _search(symbols, log_probs, beam)
    rows = zip(tokens.tolist(), starts.tolist(), scores.tolist(), strict=True)
    return {tuple(row[start:]): score for row, start, score in rows}
