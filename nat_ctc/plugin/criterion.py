"""The `nat_ctc` criterion."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Optional

import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from omegaconf import II
from torch import Tensor

from nat_ctc.plugin.batches import sources_of, targets_of
from nat_ctc.training.objective import Batch, Objective


def _flag(default: float | None, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass
class NatCtcCriterionConfig(FairseqDataclass):
    entropy_weight: float = _flag(0.0, "EnCTC: reward this much of the entropy of each pair's alignments")
    spacing: Optional[float] = _flag(None, "EsCTC: keep paths whose segments are at most this many times the mean")
    label_prior: float = _flag(0.0, "divide each posterior by its running mean raised to this power")
    consistency_weight: float = _flag(0.0, "CR-CTC: weight of the divergence between two noised views of a source")
    consistency_masking: float = _flag(0.05, "CR-CTC: share of source tokens that each view masks")
    intermediate_weight: float = _flag(0.3, "share of the loss for the model's intermediate heads, if it has any")
    glancing: float = _flag(0.5, "frames to reveal for each wrong one, at first; 0 switches glancing off")
    glancing_decay: float = _flag(0.4, "share of --glancing that has gone by --max-update")
    ngram_weight: float = _flag(0.0, "share of the loss for n-gram matching; for fine-tuning a trained model")
    max_update: int = II("optimization.max_update")
    sentence_avg: bool = II("optimization.sentence_avg")


@register_criterion("nat_ctc", dataclass=NatCtcCriterionConfig)
class NatCtcCriterion(FairseqCriterion):
    """Training minimises the configured objective. Validation reports plain CTC, so runs compare."""

    def __init__(self, cfg: NatCtcCriterionConfig, task: Any) -> None:
        super().__init__(task)
        for name in ("consistency_masking", "intermediate_weight", "glancing", "glancing_decay", "ngram_weight"):
            if not 0 <= getattr(cfg, name) <= 1:
                raise ValueError(f"--{name.replace('_', '-')} must be from 0 to 1, not {getattr(cfg, name)}.")
        if cfg.spacing is not None and cfg.spacing < 1:
            raise ValueError(f"--spacing must be at least 1, not {cfg.spacing}: below that, hardly a pair has a path.")
        self.objective = Objective(**{option.name: getattr(cfg, option.name) for option in fields(Objective)})
        self.decay, self.max_update = cfg.glancing_decay, cfg.max_update
        self.unit = "nsentences" if cfg.sentence_avg else "ntokens"

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        sources, targets = sources_of(sample["net_input"]["src_tokens"]), targets_of(sample["target"])
        objective = Objective()
        if model.training:
            progress = min(sample.get("update", 0) / self.max_update, 1) if self.max_update else 0
            objective = replace(self.objective, glancing=self.objective.glancing * (1 - self.decay * progress))
        loss, sums = model(Batch(*sources, *targets, sample.get("is_dummy", False)), objective)
        return loss, sample[self.unit], sums | {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        names = "loss", "entropy", "blank_frames", "unaligned", "aligned_tokens", "aligned_frames"
        # One copy from the device: fairseq's meters would wait for each tensor in turn.
        stacked = torch.stack([torch.as_tensor(sum(log.get(name, 0) for log in logging_outputs)) for name in names])
        sums = dict(zip(names, stacked.tolist(), strict=True))
        tokens, frames = sums["aligned_tokens"], sums["aligned_frames"]
        bits = (tokens + 1e-9) * math.log(2)
        metrics.log_scalar("loss", sums["loss"] / bits, tokens, round=3)
        metrics.log_scalar("path_entropy", sums["entropy"] / bits, tokens, round=3)
        metrics.log_scalar("blank_share", sums["blank_frames"] / (frames + 1e-9), frames, round=3)
        metrics.log_scalar("_unaligned", sums["unaligned"])
        metrics.log_derived("unaligned", lambda meters: round(float(meters["_unaligned"].sum)))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
