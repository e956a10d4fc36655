"""The `nat_cooldown` learning rate schedule."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II


@dataclass
class CooldownConfig(FairseqDataclass):
    warmup_updates: int = field(default=0, metadata={"help": "first updates, in which the rate rises from 0"})
    cooldown_updates: int = field(default=0, metadata={"help": "last updates, in which the rate falls to 0"})
    lr: list[float] = II("optimization.lr")
    max_update: int = II("optimization.max_update")


@register_lr_scheduler("nat_cooldown", dataclass=CooldownConfig)
class CooldownSchedule(FairseqLRScheduler):
    """A constant rate between two linear ramps (Hägele et al., 2024).

    The rate depends on the flags alone, so a checkpoint from before the cooldown can go on to any --max-update.
    """

    def __init__(self, cfg: CooldownConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        if cfg.cooldown_updates and not cfg.max_update:
            raise ValueError("--cooldown-updates counts back from --max-update. Add that flag.")
        self.step_update(0)

    def step(self, epoch: int, val_loss: float | None = None) -> float:
        return self.optimizer.get_lr()

    def step_update(self, num_updates: int) -> float:
        cfg = self.cfg
        rise = (num_updates + 1) / (cfg.warmup_updates + 1)
        fall = max(cfg.max_update - num_updates, 0) / cfg.cooldown_updates if cfg.cooldown_updates else 1
        self.optimizer.set_lr(rate := cfg.lr[0] * min(rise, 1, fall))
        return rate
