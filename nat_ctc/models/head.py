"""A light head that makes each frame's label depend on the labels before it.

It is a stateless predictor (Ghodsi et al., 2020) whose logits add to the frame's. It has one hidden layer, so
decoding needs no matrix product: see `nat_ctc.search.head`.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from nat_ctc.models.layers import Projection
from nat_ctc.text.subwords import BLANK


class LabelHead(nn.Module):
    """Reads the last `context` labels. It starts at zero, where the model is plain CTC."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.context = context
        self.inputs = Projection(context * width, width)  # the oldest label comes first
        self.output = Projection(width, width)
        nn.init.zeros_(self.output.weight)

    def forward(self, targets: Tensor, embedding: nn.Embedding) -> Tensor:
        """What to add to a frame's state after 0 to U labels of `targets` (B, U), as (B, U + 1, D)."""
        histories = F.pad(targets, (self.context, 0), value=BLANK).unfold(1, self.context, 1)
        embedded = embedding(histories).flatten(2) * embedding.embedding_dim**0.5
        return self.output(self.inputs(embedded).relu())
