"""Greedy decoding with a label head. It needs only NumPy; `runtime.kernels.head` is the same, compiled.

A head is given as `tables`, (context + 1, V, D). Its hidden layer is the ReLU of the sum of one row from each of the
first tables, those of the last labels, oldest first. A symbol's logit gains that layer times its row of the last table.
"""

import numpy as np

from nat_ctc.text.subwords import BLANK

CHOICES = 4  # of each frame's labels, the head rescores this many, and the blank
MARGIN = 7.0  # but none that trails the frame's best by more nats than this
NO_HEAD = np.zeros((0, 0, 0), np.float32)


def tables_of(embedding: np.ndarray, inputs: np.ndarray, output: np.ndarray) -> np.ndarray:
    """From the embedding (V, D) and the two matrices of a `LabelHead`."""
    width = embedding.shape[1]
    return embedding @ np.concatenate([inputs.T.reshape(-1, width, width) * width**0.5, output[None]])


def hidden_layer(tables: np.ndarray, histories: np.ndarray) -> np.ndarray:
    """After each row of labels in `histories` (N, context), as (N, D)."""
    hidden = tables[0].take(histories[:, 0], 0)
    for table, labels in zip(tables[1:-1], histories.T[1:], strict=True):
        hidden += table.take(labels, 0)
    return hidden.clip(min=0, out=hidden)


def best_labels(logits: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's blank and then its `CHOICES` best labels, and their logits, both (B, T, CHOICES + 1).

    `symbols` (B, N) is sorted, and may repeat its last. `logits` (B, T, N) is overwritten.
    """
    batch, frames, listed = logits.shape
    rows, columns = np.nonzero(symbols[:, 1:] == symbols[:, :-1])
    logits[rows, :, columns + 1] = -np.inf
    flat, starts = logits.reshape(-1, listed), np.arange(batch * frames) * listed
    chosen, scores = np.zeros((CHOICES + 1, len(flat)), np.int64), np.empty((CHOICES + 1, len(flat)), np.float32)
    for rank in range(CHOICES + 1):
        if rank:
            flat.argmax(1, out=chosen[rank])
        scores[rank] = flat.take(places := starts + chosen[rank])
        flat.put(places, -np.inf)
    labels = np.take_along_axis(symbols, chosen.T.reshape(batch, -1), 1)
    return labels.reshape(batch, frames, -1), scores.T.reshape(batch, frames, -1)


def best_paths(symbols: np.ndarray, scores: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Each frame's symbol, (B, T), from candidates as `best_labels` gives them.

    The result is that of going from left to right. For speed, all frames choose at once, given the labels that the
    last round put before them, until none changes. Each round settles at least one more frame, and a few settle all.
    """
    (batch, frames, choices), context = symbols.shape, len(tables) - 1
    symbols, scores = symbols.reshape(-1, choices), scores.reshape(-1, choices)
    is_close = scores >= scores.max(1, keepdims=True) - np.float32(MARGIN)
    paths = symbols[np.arange(len(symbols)), scores.argmax(1)].reshape(batch, frames)
    doubtful = np.flatnonzero(is_close.sum(1) > 1)
    symbols, scores = symbols[doubtful], np.where(is_close, scores, -np.inf)[doubtful]
    known = np.full((len(doubtful), context), -1)
    starts = np.arange(batch)[:, None] * (context + frames)
    while True:
        emits = paths != BLANK
        emits[:, 1:] &= paths[:, 1:] != paths[:, :-1]
        places = starts + emits.cumsum(1) - emits  # where each frame's history begins in `said`
        said = np.full(batch * (context + frames), BLANK)
        said[places[emits] + context] = paths[emits]
        histories = said[places.take(doubtful)[:, None] + np.arange(context)]
        if not len(stale := np.flatnonzero((histories != known).any(1))):
            return paths
        known, options = histories, symbols[stale]
        gains = np.vecdot(tables[-1].take(options, 0), hidden_layer(tables, histories[stale])[:, None])
        paths.put(doubtful[stale], options[np.arange(len(stale)), (scores[stale] + gains).argmax(1)])
