"""Align each token of a translation to the source token that it translates.

A CTC model emits each token in a frame, which gives a source position. Where the word order changes, that position says
where the token was placed, but not what it translates. Similarity in the embedding, which both languages share, decides
in those cases, because words lie close to their translations there.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nat_ctc.text.restoring import Piece

# Returns the embedding (V, D); it is a function so that it is loaded only if needed.
type Embedding = Callable[[], np.ndarray]
_SIMILARITY_WEIGHT, _DISTANCE_WEIGHT = 12.0, 0.5  # tuned on software manuals with tags on both sides
_SINKHORN_STEPS = 3


def unit_vectors(embedding: np.ndarray) -> np.ndarray:
    """Centred unit vectors, whose dot products are the similarities of symbols.

    They are rounded to fp16 first, so that all engines get the same alignments.
    """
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
    """For each piece, the probability of each source position, (P, S).

    `origins` has the source position of each token's frame. Without it, the diagonal is assumed.
    """
    positions, size = np.arange(len(source)), len(source)
    expected_positions = np.arange(len(tokens)) * size / max(len(tokens), 1) if origins is None else np.array(origins)
    scores = -_DISTANCE_WEIGHT * np.sqrt(np.abs(expected_positions[:, None] - positions))
    if vectors is None:
        scores += _SIMILARITY_WEIGHT * np.equal.outer(tokens, source)
    else:
        scores += _SIMILARITY_WEIGHT * (vectors()[list(tokens)] @ vectors()[list(source)].T)
    probs = np.exp(scores - scores.max(1, keepdims=True))
    for _ in range(_SINKHORN_STEPS):  # discourage several tokens from aligning to one source token
        probs /= probs.sum(1, keepdims=True)
        probs /= probs.sum(0).clip(min=0.5)
    probs /= probs.sum(1, keepdims=True)
    alignment = np.zeros((len(pieces), size))
    for row, piece in zip(alignment, pieces, strict=True):
        if piece.position is not None:
            row[piece.position] = 1
        elif piece.token >= 0:
            row[:] = probs[piece.token]
    return alignment
