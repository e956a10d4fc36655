"""Muon (Jordan et al., 2024) for the hidden matrices, and AdamW for all other parameters.

torch's own Muon orthogonalises one matrix at a time and always in bfloat16, which most CPUs run
tens of times slower than float32. This one follows autocast.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

# Odd quintics which, applied in turn, take singular values from 0.01..1 to 0.7..1.3: minimax fits.
_QUINTICS = [(8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357)]
_MARGIN = 1.02  # the first is steep at 1, and bfloat16 must not round past it


def orthogonalise(matrices: Tensor) -> Tensor:
    """Set the singular values of (N, rows, columns) matrices near 1, for rows <= columns."""
    for step, (a, b, c) in enumerate(_QUINTICS):
        gram = matrices @ matrices.mT
        if step == 0:  # the Gram matrix bounds the largest singular value more tightly than the matrix
            bound = gram.float().norm(dim=(1, 2), keepdim=True).clamp(min=1e-20) * _MARGIN
            matrices, gram = matrices * bound.rsqrt(), gram / bound
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        matrices = polynomial @ matrices
    return matrices


def mark_hidden_matrices(model: nn.Module) -> None:
    """Give Muon the weights of the linear layers, except those that an embedding shares."""
    embeddings = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    for module in model.modules():
        if isinstance(module, nn.Linear) and module.weight not in embeddings:
            vars(module.weight)["orthogonal"] = True


def is_hidden_matrix(parameter: Tensor) -> bool:
    """Whether `mark_hidden_matrices` chose it."""
    return "orthogonal" in vars(parameter)


class Muon(torch.optim.Optimizer):
    """Parameters from `mark_hidden_matrices` get Muon's update, scaled to the size of Adam's."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0, momentum: float = 0.9) -> None:
        # "fused" makes torch restore the step counts to the parameters' device.
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "fused": True})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
            others: list[Tensor] = []
            for p in group["params"]:
                if p.grad is not None:
                    (by_shape[tuple(sorted(p.shape))] if is_hidden_matrix(p) else others).append(p)
            self._adamw(others, group)
            for matrices in by_shape.values():
                self._muon(matrices, group)

    def _slots(self, params: list[Any], name: str, new: Callable[[Tensor], Tensor] = torch.zeros_like) -> list[Tensor]:
        for p in params:
            if name not in self.state[p]:
                self.state[p][name] = new(p)
        return [self.state[p][name] for p in params]

    def _adamw(self, params: list[Any], group: dict[str, Any]) -> None:
        steps = self._slots(params, "step", lambda p: p.new_zeros((), dtype=torch.float32))
        adamw(
            params, [p.grad for p in params], self._slots(params, "mean"), self._slots(params, "square"), [], steps,
            fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.98, eps=1e-8,
            lr=group["lr"], weight_decay=group["weight_decay"],
        )  # fmt: skip

    def _muon(self, params: list[Any], group: dict[str, Any]) -> None:
        def wide(matrix: Tensor) -> Tensor:
            return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix

        momentum, lr = group["momentum"], group["lr"]
        ahead = [
            p.grad.lerp(mean.lerp_(p.grad, 1 - momentum), momentum)
            for p, mean in zip(params, self._slots(params, "mean"), strict=True)
        ]
        updates = orthogonalise(torch.stack([wide(matrix) for matrix in ahead]))
        for p, update in zip(params, updates, strict=True):
            wide(p).mul_(1 - lr * group["weight_decay"]).add_(update, alpha=-0.2 * lr * max(p.shape) ** 0.5)
