"""The two kernels that a device has to provide, and the choice between devices."""

from functools import cache
from typing import Protocol

import torch
from torch import Tensor


class Backend(Protocol):
    """The kernels of one device. All tensors are on it, integer ones are int64, and all but `scores` are contiguous.

    `columns` (B, U + 1) lists the symbols that each lattice reads: the blank, then the labels, padded with the blank.

    `flow` (B, T, U + 1) is the gradient of the lattice's result with respect to the scores of those columns. Without an
    entropy term, it equals the frame posteriors. It is float32, or float64 for float64 scores.
    """

    def run_lattice(
        self,
        scores: Tensor,
        gathered: bool,
        columns: Tensor,
        frame_lengths: Tensor,
        target_lengths: Tensor,
        limits: Tensor | None,
        spacing: float,
        log_prior: Tensor | None,
        entropy_weight: float,
        reach: float,
        summary: Tensor,
        flow: Tensor,
    ) -> None:
        """The forward-backward algorithm on unnormalised `scores`: (B, T, V), or (B, T, U + 1) by column if `gathered`.

        `limits` (B,) is each sentence's maximum segment length for EsCTC, or 0 for no limit. It is at most `spacing * T
        / U`, so memory can be sized without reading it from the device. `reach` is a pruning threshold: where two sets
        of paths merge, one that is `reach` nats or more below the other is dropped. A reach of 0 gives the Viterbi
        path.

        Fills `summary` (B, 3), float64, with the log of the total weight, the path entropy and the expected number of
        blank frames. Fills `flow` with the gradient of `log weight + entropy_weight * entropy`. A sentence with no path
        gets a log weight of -inf, and zeros everywhere else.
        """

    def run_softmax(
        self,
        logits: Tensor,
        frames: Tensor | None,
        frame_lengths: Tensor,
        columns: Tensor,
        flow: Tensor,
        scales: Tensor | None,
        norms: Tensor | None,
        out: Tensor | None,
    ) -> None:
        """Fill `norms` (N,), float64, with the log normaliser of each row of `logits` (N, V).

        Row n is frame t of sentence b, where `b * T + t` is `frames[n]`, or n if `frames` is None. If `out` is given,
        it gets the gradient `scales[b] * (softmax - flow)`, with `flow` scattered to the symbols in `columns`. `out`
        may be `logits` itself. Padded frames get zeros. If `norms` is None, the rows are log probabilities, and
        `exp(logits)` replaces the softmax.
        """


@cache
def backend(device: torch.device) -> Backend:
    """The kernels for `device`, imported on first use."""
    if device.type == "cpu":
        from nat_ctc.ctc import cpu

        return cpu
    if device.type == "cuda":
        from nat_ctc.ctc import cuda
        from nat_ctc.ctc.cuda.driver import load_driver

        load_driver()
        return cuda
    raise ValueError(f"The CTC kernels run on cpu and cuda tensors, not on {device.type}. Move them with .cpu().")
