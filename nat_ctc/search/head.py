"""Greedy decoding with a label head. It needs only NumPy; `runtime.kernels.head` is the same, compiled.

A head is given as `tables`, (context + 1, V, D). `tables[i]` embeds the ith of the last `context` labels, oldest first.
The hidden layer is the ReLU of the sum of those embeddings. `tables[-1]` is the output layer: the dot product of a
symbol's row with the hidden layer is added to that symbol's logit.
"""

import numpy as np

from nat_ctc.text.subwords import BLANK

CHOICES = 4  # the head rescores the blank and this many of each frame's best labels
MARGIN = 7.0  # it skips candidates that are more than this many nats below the frame's best
NO_HEAD = np.zeros((0, 0, 0), np.float32)


def tables_of(embedding: np.ndarray, inputs: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Precompute a head's tables from the embedding (V, D) and the two weight matrices of a `LabelHead`."""
    width = embedding.shape[1]
    return embedding @ np.concatenate([inputs.T.reshape(-1, width, width) * width**0.5, output[None]])


def hidden_layer(tables: np.ndarray, histories: np.ndarray) -> np.ndarray:
    """The head's hidden layer (N, D) after each row of labels in `histories` (N, context)."""
    hidden = tables[0].take(histories[:, 0], 0)
    for table, labels in zip(tables[1:-1], histories.T[1:], strict=True):
        hidden += table.take(labels, 0)
    return hidden.clip(min=0, out=hidden)


def best_labels(logits: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's blank and then its `CHOICES` best labels, and their logits, both (B, T, CHOICES + 1).

    `logits` (B, T, N) scores each sentence's `symbols` (B, N), and is overwritten. A row of `symbols` is sorted, and is
    padded by repeating its last symbol.
    """
    batch, frames, width = logits.shape
    rows, columns = np.nonzero(symbols[:, 1:] == symbols[:, :-1])
    logits[rows, :, columns + 1] = -np.inf  # mask the padding
    flat, starts = logits.reshape(-1, width), np.arange(batch * frames) * width
    chosen, scores = np.zeros((CHOICES + 1, len(flat)), np.int64), np.empty((CHOICES + 1, len(flat)), np.float32)
    for rank in range(CHOICES + 1):
        if rank:
            flat.argmax(1, out=chosen[rank])
        places = starts + chosen[rank]  # rank 0 is column 0, the blank
        scores[rank] = flat.take(places)
        flat.put(places, -np.inf)
    labels = np.take_along_axis(symbols, chosen.T.reshape(batch, -1), 1)
    return labels.reshape(batch, frames, -1), scores.T.reshape(batch, frames, -1)


def best_paths(symbols: np.ndarray, scores: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """The greedy path (B, T) under the head, from candidates as `best_labels` gives them.

    The result equals left-to-right greedy decoding, but it is found by fixed-point iteration, which is faster in NumPy.
    In each round all frames choose at once, given the label histories of the previous round, until no history changes.
    Each round fixes at least one more frame, and a few rounds usually fix all.
    """
    (batch, frames, choices), context = symbols.shape, len(tables) - 1
    symbols, scores = symbols.reshape(-1, choices), scores.reshape(-1, choices)
    is_close = scores >= scores.max(1, keepdims=True) - np.float32(MARGIN)
    paths = symbols[np.arange(len(symbols)), scores.argmax(1)].reshape(batch, frames)
    ambiguous = np.flatnonzero(is_close.sum(1) > 1)  # frames with only one candidate within the margin never change
    symbols, scores = symbols[ambiguous], np.where(is_close, scores, -np.inf)[ambiguous]
    previous_histories = np.full((len(ambiguous), context), -1)
    starts = np.arange(batch)[:, None] * (context + frames)
    while True:
        emits = paths != BLANK
        emits[:, 1:] &= paths[:, 1:] != paths[:, :-1]
        places = starts + emits.cumsum(1) - emits  # where each frame's history begins in `labels`
        # Each sentence's emitted labels, after `context` blanks of padding.
        labels = np.full(batch * (context + frames), BLANK)
        labels[places[emits] + context] = paths[emits]
        histories = labels[places.take(ambiguous)[:, None] + np.arange(context)]
        stale = np.flatnonzero((histories != previous_histories).any(1))
        if not len(stale):
            return paths
        previous_histories = histories
        options = symbols[stale]
        head_logits = np.vecdot(tables[-1].take(options, 0), hidden_layer(tables, histories[stale])[:, None])
        paths.put(ambiguous[stale], options[np.arange(len(stale)), (scores[stale] + head_logits).argmax(1)])
