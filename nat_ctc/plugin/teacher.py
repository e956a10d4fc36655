"""What the task does for a stock fairseq model. Its checkpoints stay stock."""

from fairseq.modules import FairseqDropout
from torch import Tensor, nn

from nat_ctc.models import fused


class _FusedDropout(FairseqDropout):
    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        return fused.dropped(x, self.p) if self.training else super().forward(x, inplace)


def use_fused_dropout(model: nn.Module) -> None:
    """Replace the dropout modules of a model in training: on a CPU, torch's masks are a large share of a step."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is FairseqDropout:
                setattr(parent, name, _FusedDropout(child.p, child.module_name))
