"""A sampled softmax (Jean et al., 2015). A small model spends half of its training on the output layer."""

from typing import NamedTuple

import torch
from torch import Tensor

from nat_ctc.ctc.problem import Problem

_ALIGNMENT = 64  # a GPU multiplies several times more slowly when a matrix has an odd size


class Output(NamedTuple):
    """The output layer of one step, and the problem in its numbering."""

    weight: Tensor
    bias: Tensor | None
    problem: Problem


def sample_output(weight: Tensor, problem: Problem, samples: int) -> Output:
    """Keep the batch's own labels, and `samples` of the others; with 0, keep all.

    The bias makes each sample count for those left out, so the estimate of a normaliser is unbiased.
    """
    if not samples:
        return Output(weight, None, problem)
    used, columns = problem.columns.unique(return_inverse=True)
    others = len(weight) - len(used)
    if weight.is_cuda:
        samples += -(len(used) + samples) % _ALIGNMENT
    if others <= samples:
        return Output(weight, None, problem)
    drawn = torch.rand(len(weight), device=weight.device).index_fill_(0, used, -1).topk(samples).indices
    symbols = torch.cat([used, drawn])
    bias = weight.new_full((len(symbols),), others / samples).log_()
    bias[: len(used)] = 0
    log_prior = None if problem.log_prior is None else problem.log_prior[symbols]
    return Output(weight.index_select(0, symbols), bias, problem._replace(columns=columns, log_prior=log_prior))
