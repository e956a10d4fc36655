"""Which source token each token of a translation translates.

A CTC model gives each token its frame, and so a source position. Where the word order changes, that is the token's
place and not its origin. The embedding, which both languages share, has words near their translations, and
decides there.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nat_ctc.text.restoring import Piece

type Embedding = Callable[[], np.ndarray]  # gives (V, D), when it is first needed
_SIMILARITY, _DISTANCE = 12.0, 0.5  # chosen on software manuals with tags on both sides
_BALANCING_STEPS = 3


def unit_vectors(embedding: np.ndarray) -> np.ndarray:
    """Rows whose products are the similarities of symbols. All engines agree on them, since they round to fp16."""
    vectors = embedding.astype(np.float16).astype(np.float32)
    vectors -= vectors.mean(0)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)


def align(
    source: Sequence[int],
    tokens: Sequence[int],
    origins: Sequence[int] | None,
    pieces: Sequence[Piece],
    vectors: Embedding | None,
) -> np.ndarray:
    """For each piece, the probability of each source position, (P, S). `origins` are those of the `tokens`' frames."""
    positions, size = np.arange(len(source)), len(source)
    places = np.arange(len(tokens)) * size / max(len(tokens), 1) if origins is None else np.array(origins)
    scores = -_DISTANCE * np.sqrt(np.abs(places[:, None] - positions))
    if vectors is None:
        scores += _SIMILARITY * np.equal.outer(tokens, source)
    else:
        scores += _SIMILARITY * (vectors()[list(tokens)] @ vectors()[list(source)].T)
    shares = np.exp(scores - scores.max(1, keepdims=True))
    for _ in range(_BALANCING_STEPS):  # a source token that is taken has less to give to others
        shares /= shares.sum(1, keepdims=True)
        shares /= shares.sum(0).clip(min=0.5)
    shares /= shares.sum(1, keepdims=True)
    found = np.zeros((len(pieces), size))
    for row, piece in zip(found, pieces, strict=True):
        if piece.position is not None:
            row[piece.position] = 1
        elif piece.token >= 0:
            row[:] = shares[piece.token]
    return found
