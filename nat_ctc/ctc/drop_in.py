"""The loss and the best path behind the interfaces of `torch.nn.CTCLoss` and `torchaudio.functional.forced_align`."""

import torch
from torch import Tensor

from nat_ctc.ctc.alignment import best_columns
from nat_ctc.ctc.loss import logit_outcome
from nat_ctc.ctc.problem import Lengths, check_floats, check_reduction, validate


def _flat(lengths: Lengths | int) -> Tensor:
    return (lengths if isinstance(lengths, Tensor) else torch.tensor(lengths)).reshape(-1)


def _to_padded(targets: Tensor, lengths: Tensor) -> Tensor:
    """Concatenated `targets` as padded rows, (B, U)."""
    sizes = lengths.tolist()
    if sum(sizes) != len(targets) or min(sizes, default=0) < 0:
        raise ValueError(f"target_lengths must add up to the {len(targets)} concatenated targets, but are {sizes}.")
    positions = torch.arange(max(sizes, default=0), device=targets.device)
    live = positions < lengths.to(targets.device)[:, None]
    return targets.new_zeros(live.shape).masked_scatter_(live, targets)


def _trim_padding(targets: Tensor, lengths: Tensor) -> Tensor:
    """Drop the columns that are padding in every row, if the lengths can be read without a GPU synchronisation."""
    if targets.dim() != 2 or not lengths.is_cpu or torch.compiler.is_compiling():
        return targets
    return targets[:, : int(max([0, *lengths.tolist()]))]


class CTCLoss(torch.nn.CTCLoss):
    """`torch.nn.CTCLoss` on our kernels, with the keyword options of `ctc_loss`.

    Like torch's loss, it does not normalise `log_probs`, and its gradient with respect to them is `exp(log_probs) -
    posteriors`. The backward pass of `log_softmax` cancels the first term. A pair with no alignment has a zero
    gradient, where torch's is NaN.
    """

    log_prior: Tensor | None

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        entropy_weight: float = 0.0,
        spacing: float | None = None,
        log_prior: Tensor | None = None,
    ) -> None:
        super().__init__(blank, reduction, zero_infinity)
        self.entropy_weight, self.spacing = entropy_weight, spacing
        self.register_buffer("log_prior", log_prior, persistent=False)  # so that old checkpoints still load

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths | int, target_lengths: Lengths | int
    ) -> Tensor:
        """log_probs is (T, B, V), or (T, V) for one input. targets is (B, U), or all targets concatenated."""
        is_batched = log_probs.dim() != 2
        check_floats("log_probs", log_probs, "TBV" if is_batched else "TV")
        check_reduction(self.reduction)
        scores = log_probs.transpose(0, 1) if is_batched else log_probs[None]
        input_lengths, target_lengths = _flat(input_lengths), _flat(target_lengths)
        if targets.is_floating_point():  # torch accepts float targets
            targets = targets.long()
        if targets.dim() == 1:
            targets = _to_padded(targets, target_lengths) if is_batched else targets[None]
        problem = validate(
            scores.shape, scores.device, _trim_padding(targets, target_lengths), input_lengths, target_lengths,
            self.blank, self.entropy_weight, self.spacing, self.log_prior, "input_lengths",
        )  # fmt: skip
        loss = logit_outcome(scores, problem, self.reduction, self.zero_infinity, normalise=False).loss
        return loss if is_batched else loss.squeeze(0)


def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths | None = None,
    target_lengths: Lengths | None = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """Each frame's symbol on the likeliest path to its target, and that symbol's log probability; both (B, T).

    log_probs is (B, T, V) and targets is (B, U). Without lengths, nothing is padding. Frames past a
    length get the blank and a score of 0. As in torchaudio, a pair with no alignment is a RuntimeError.
    """
    check_floats("log_probs", log_probs, "BTV")
    batch, frames, _ = log_probs.shape
    input_lengths = [frames] * batch if input_lengths is None else input_lengths
    target_lengths = _flat([targets.shape[-1]] * batch if target_lengths is None else target_lengths)
    problem = validate(
        log_probs.shape, log_probs.device, _trim_padding(targets, target_lengths), input_lengths, target_lengths,
        blank, 0.0, None, None, "input_lengths",
    )  # fmt: skip
    positions, taken = best_columns(log_probs, False, problem)
    unaligned = (taken.sum(1) < problem.frame_lengths) | (problem.frame_lengths < problem.target_lengths)
    if failed := unaligned.nonzero().flatten().tolist():
        raise RuntimeError(
            f"The targets of the batch's rows {failed} have no alignment. A target needs a frame for each label and "
            "one more for each repeat, and a path whose log probabilities are finite."
        )
    path = problem.columns.gather(1, positions).masked_fill(~taken, blank)
    return path.to(targets.dtype), log_probs.gather(2, path[..., None])[..., 0].masked_fill(~taken, 0)
