"""The `nat_muon` optimiser, for any model of the `nat_translation` task."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor

from nat_ctc.training.muon import Muon, is_hidden_matrix


@dataclass
class MuonConfig(FairseqDataclass):
    weight_decay: float = field(default=0.05, metadata={"help": "decoupled weight decay"})
    lr: list[float] = II("optimization.lr")


@register_optimizer("nat_muon", dataclass=MuonConfig)
class FairseqMuon(FairseqOptimizer):
    """See `Muon`."""

    def __init__(self, cfg: MuonConfig, params: list[Tensor]) -> None:
        super().__init__(cfg)
        if not any(map(is_hidden_matrix, params)):  # --fp16 hands over unmarked copies
            raise ValueError("--optimizer nat_muon needs --task nat_translation, and --precision in place of --fp16.")
        self._optimizer = Muon(params, **self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {"lr": self.cfg.lr[0], "weight_decay": self.cfg.weight_decay}
