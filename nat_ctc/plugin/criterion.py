"""The `nat_ctc` criterion, and what the other criteria share with it."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from omegaconf import II
from torch import Tensor

from nat_ctc.plugin.batches import batch_of
from nat_ctc.training.objective import Batch, Objective


def _flag(default: float | None, text: str) -> Any:
    return field(default=default, metadata={"help": text})


def check_shares(cfg: Any, *names: str) -> None:
    """Refuse flags that are not from 0 to 1."""
    for name in names:
        if not 0 <= getattr(cfg, name) <= 1:
            raise ValueError(f"--{name.replace('_', '-')} must be from 0 to 1, not {getattr(cfg, name)}.")


def _sums(logging_outputs: list[dict[str, Any]], *names: str) -> dict[str, float]:
    """In one copy from the device: fairseq's meters would wait for each tensor in turn."""
    stacked = torch.stack([torch.as_tensor(sum(log.get(name, 0) for log in logging_outputs)) for name in names])
    return dict(zip(names, stacked.tolist(), strict=True))


def _log_source_tokens(count: float) -> None:
    """Beside fairseq's `wpb` and `bsz`, a batch's target tokens and sentences."""
    metrics.log_scalar("source_wpb", count, priority=179, round=1)


@dataclass
class TokenCriterionConfig(FairseqDataclass):
    sentence_avg: bool = II("optimization.sentence_avg")


class TokenCriterion(FairseqCriterion):
    """Runs `step`, and logs each loss that it returns in bits a token."""

    def __init__(self, cfg: TokenCriterionConfig, task: Any) -> None:
        super().__init__(task)
        self.cfg: Any = cfg
        self.unit, self.update = "nsentences" if cfg.sentence_avg else "ntokens", 0

    def step(self, model: Any, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, summed over the batch, and sums to log."""
        raise NotImplementedError

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        self.update = sample.get("update", 0)
        loss, sums = model(self.step, batch := batch_of(sample))
        sums["source_tokens"] = (batch.source_lengths - 1).sum().float()  # with </s>, as fairseq counts targets
        return loss, sample[self.unit], sums | {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        tokens = sum(log.get("ntokens", 0) for log in logging_outputs)
        sums = _sums(logging_outputs, "source_tokens", *(name for name in logging_outputs[0] if "loss" in name))
        _log_source_tokens(sums.pop("source_tokens"))
        for name, total in sums.items():
            metrics.log_scalar(name, total / (tokens * math.log(2)), tokens, round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


@dataclass
class NatCtcCriterionConfig(TokenCriterionConfig):
    entropy_weight: float = _flag(0.0, "EnCTC: reward this much of the entropy of each pair's alignments")
    spacing: float | None = _flag(None, "EsCTC: keep paths whose segments are at most this many times the mean")
    label_prior: float = _flag(0.0, "divide each posterior by its running mean raised to this power")
    consistency_weight: float = _flag(0.0, "CR-CTC: weight of the divergence between two noised views of a source")
    consistency_masking: float = _flag(0.05, "CR-CTC: share of source tokens that each view masks")
    intermediate_weight: float = _flag(0.3, "share of the loss for the model's intermediate heads, if it has any")
    glancing: float = _flag(0.5, "frames to reveal for each wrong one, at first; 0 switches glancing off")
    glancing_decay: float = _flag(0.4, "share of --glancing that has gone by --max-update")
    ngram_weight: float = _flag(0.0, "share of the loss for n-gram matching; for fine-tuning a trained model")
    head_weight: float = _flag(0.7, "share of the final loss for the model's label head, if it has one")
    sampled_labels: int = _flag(0, "normalise over the batch's labels and this many others; 0 means over all")
    max_update: int = II("optimization.max_update")


@register_criterion("nat_ctc", dataclass=NatCtcCriterionConfig)
class NatCtcCriterion(TokenCriterion):
    """Training minimises the configured objective. Validation reports plain CTC, so runs compare."""

    def __init__(self, cfg: NatCtcCriterionConfig, task: Any) -> None:
        super().__init__(cfg, task)
        check_shares(cfg, "consistency_masking", "glancing", "glancing_decay")
        check_shares(cfg, "intermediate_weight", "ngram_weight", "head_weight")
        if not cfg.head_weight:
            raise ValueError("--head-weight must be above 0. For no label head, use --label-context 0.")
        if cfg.sampled_labels < 0:
            raise ValueError(f"--sampled-labels must be at least 0, not {cfg.sampled_labels}.")
        if cfg.spacing is not None and cfg.spacing < 1:
            raise ValueError(f"--spacing must be at least 1, not {cfg.spacing}: below that, hardly a pair has a path.")
        self.objective = Objective(**{option.name: getattr(cfg, option.name) for option in fields(Objective)})
        self.decay, self.max_update = cfg.glancing_decay, cfg.max_update

    def step(self, model: Any, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        objective = Objective()
        if model.training:
            progress = min(self.update / self.max_update, 1) if self.max_update else 0
            objective = replace(self.objective, glancing=self.objective.glancing * (1 - self.decay * progress))
        return objective(model.translator, model.prior, batch)

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        counts = "source_tokens", "entropy", "blank_frames", "unaligned", "aligned_tokens", "aligned_frames"
        losses = [name for name in logging_outputs[0] if "loss" in name]
        sums = _sums(logging_outputs, *counts, *losses)
        _log_source_tokens(sums["source_tokens"])
        tokens, frames = sums["aligned_tokens"], sums["aligned_frames"]
        bits = (tokens + 1e-9) * math.log(2)
        for name in losses:
            metrics.log_scalar(name, sums[name] / bits, tokens, round=3)
        metrics.log_scalar("path_entropy", sums["entropy"] / bits, tokens, round=3)
        metrics.log_scalar("blank_share", sums["blank_frames"] / (frames + 1e-9), frames, round=3)
        metrics.log_scalar("_unaligned", sums["unaligned"])
        metrics.log_derived("unaligned", lambda meters: round(float(meters["_unaligned"].sum)))
