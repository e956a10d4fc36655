"""Pre-norm Transformer layers, without causal masks. Padding is on the right."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nat_ctc.models import fused

RELATIVE_REACH = 16  # distances with a bias of their own, each way
_BIAS_GAIN = 8.0  # a bias has to move by whole nats, far more than one learning rate suits
_MASKED = -1e4  # finite, also in fp16


class Encoded(NamedTuple):
    """Sequences of states (B, S, D), and their lengths (B,)."""

    states: Tensor
    lengths: Tensor

    @property
    def live(self) -> Tensor:
        """Which positions are not padding, (B, S)."""
        return torch.arange(self.states.shape[1], device=self.lengths.device) < self.lengths[:, None]


def sinusoids(states: Tensor) -> Tensor:
    """The position encodings (T, D) for `states` (B, T, D)."""
    _, length, width = states.shape
    rates = 10_000 ** -(torch.arange(width // 2, device=states.device) / (width // 2))
    angles = torch.arange(length, device=states.device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1).to(states.dtype)


class Projection(nn.Linear):
    """A linear layer without a bias, not even the empty slot that fairseq reports as a shared parameter."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        vars(self)["bias"] = self._parameters.pop("bias")


class SelfAttention(nn.Module):
    """Attention with a learned bias for each distance. Heads start out with different reaches.

    With `mask_self`, a position attends to itself only if there is no other.
    """

    def __init__(self, width: int, heads: int, mask_self: bool = False) -> None:
        super().__init__()
        self.mask_self = mask_self
        self.norm = nn.LayerNorm(width)
        self.inputs = Projection(width, 3 * width)
        self.output = Projection(width, width)
        slopes = 2 ** -torch.linspace(0, 5, heads)[:, None]
        distances = torch.arange(-RELATIVE_REACH, RELATIVE_REACH + 1).abs()
        self.distance_bias = nn.Parameter(-slopes * distances / _BIAS_GAIN)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        packed = self.inputs(self.norm(states)).unflatten(2, (3, self.distance_bias.shape[0], -1))
        biases = self.distance_bias * _BIAS_GAIN
        if self.mask_self:
            biases = biases.masked_fill(torch.arange(biases.shape[1], device=biases.device) == RELATIVE_REACH, _MASKED)
        return self.output(fused.self_attention(packed, biases, lengths))


class PositionalAttention(nn.Module):
    """Queries and keys are position encodings, and only the values are states."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.queries_keys = Projection(width, 2 * width)
        self.values = Projection(width, width)
        self.output = Projection(width, width)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        positions = self.queries_keys(sinusoids(states)).expand(len(states), -1, -1)
        packed = torch.cat([positions, self.values(self.norm(states))], 2).unflatten(2, (3, self.heads, -1))
        return self.output(fused.self_attention(packed, states.new_zeros(self.heads, 1), lengths))


class CrossAttention(nn.Module):
    """Attention to the encoder's states."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.queries = Projection(width, width)
        self.keys_values = Projection(width, 2 * width)
        self.output = Projection(width, width)

    def forward(self, states: Tensor, source: Encoded) -> Tensor:
        queries, keys_values = self.queries(self.norm(states)), self.keys_values(source.states)
        return self.output(fused.attention(queries, keys_values, self.heads, source.live))


class FeedForward(nn.Module):
    """Two projections around a ReLU."""

    def __init__(self, width: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.norm = nn.LayerNorm(width)
        self.expand = Projection(width, inner)
        self.output = Projection(inner, width)

    def forward(self, states: Tensor) -> Tensor:
        # In two dimensions the product is not a view, so autograd lets a kernel overwrite it cheaply.
        inner = fused.relu_dropout(self.expand(self.norm(states).flatten(0, 1)), self.dropout * self.training)
        return self.output(inner).view_as(states)


class Layer(nn.Module):
    """Self-attention, optional attention to the source, then a feed-forward block.

    A layer `for_copies` of source tokens is Gu et al.'s: self-masked, and with positional attention.
    """

    def __init__(
        self,
        width: int,
        inner: int,
        heads: int,
        dropout: float,
        *,
        cross_attention: bool = False,
        for_copies: bool = False,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.attention = SelfAttention(width, heads, mask_self=for_copies)
        self.positional_attention = PositionalAttention(width, heads) if for_copies else None
        self.cross_attention = CrossAttention(width, heads) if cross_attention else None
        self.feed_forward = FeedForward(width, inner, dropout)

    def forward(self, states: Tensor, lengths: Tensor, source: Encoded | None = None) -> Tensor:
        rate = self.dropout * self.training
        states = fused.add_dropout(states, self.attention(states, lengths), rate)
        if self.positional_attention is not None:
            states = fused.add_dropout(states, self.positional_attention(states, lengths), rate)
        if self.cross_attention is not None:
            states = fused.add_dropout(states, self.cross_attention(states, source), rate)
        return fused.add_dropout(states, self.feed_forward(states), rate)
