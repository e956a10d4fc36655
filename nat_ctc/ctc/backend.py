"""The two kernels that a device has to provide, and the choice between devices."""

from functools import cache
from typing import Protocol

import torch
from torch import Tensor


class Backend(Protocol):
    """All tensors are on one device; integer ones are int64 and all but `scores` are contiguous.

    `columns` (B, U + 1) holds the blank, then the labels, then the blank again as padding.
    `flow` (B, T, U + 1) is float32, or float64 for float64 scores.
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
        """Sum over the paths through unnormalised `scores`, (B, T, V) or `gathered` (B, T, U + 1).

        `limits` (B,) is each sentence's longest segment, or 0 for any; it is at most
        `spacing * T / U`, which bounds memory without reading it. Where two sets of paths
        meet, one that trails by `reach` nats is dropped: 0 leaves the best path alone.

        Fills `summary` (B, 3), float64, with the log of the total weight, the path entropy and the
        expected number of blank frames; and `flow` with the gradient of
        `log weight + entropy_weight * entropy` by the gathered scores. A sentence with no path
        gets a log weight of -inf, and zeros.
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

        Row n is frame `b * T + t = frames[n]`, or n. With `out`, which may be `logits`, also write
        `scales[b] * (softmax - flow)`, the flow scattered to its columns. Padding gets zeros.
        Without `norms` the rows are log probabilities, and `exp(logits)` takes the place of the softmax.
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
