"""The flags of the `nat_translation` task."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import ChoiceEnum
from fairseq.tasks.translation import TranslationConfig
from omegaconf import II, DictConfig

Precision: Any = ChoiceEnum(["auto", "bf16", "fp32"])
Rule: Any = ChoiceEnum(["argmax", "mean"])


def _optional(text: str) -> Any:
    return field(default=None, metadata={"help": text})


@dataclass
class NatTranslationConfig(TranslationConfig):
    precision: Precision = field(
        default="auto", metadata={"help": "arithmetic of training: auto is bf16 where that is faster, else fp32"}
    )
    max_source_positions: int = field(default=4096, metadata={"help": "most tokens in a source"})
    max_target_positions: int = field(default=4096, metadata={"help": "most tokens in a target"})
    no_placeholders: bool = field(
        default=False,
        metadata={"help": "let the model read numbers, addresses and unseen scripts, and risk losing them"},
    )
    glossary_rate: float = field(
        default=0.0, metadata={"help": "share of training batches with hints, which teach a model to inflect terms"}
    )
    no_head: bool = field(default=False, metadata={"help": "decoding: plain CTC, without the model's label head"})
    arpa: str | None = _optional("decoding: an n-gram model over the subwords, from nat-ctc lm or KenLM")
    arpa_weight: float | None = _optional("decoding: its weight; nat-ctc tune finds the best (default: 0.3)")
    length_bonus: float | None = _optional("decoding with --arpa or --graph: nats for each token (default: 1)")
    graph: str | None = _optional("decoding: hold the output to this OpenFst graph or word list")
    rescore_with: str | None = _optional("decoding: let this teacher's checkpoint rescore the whole beam")
    rescore_weight: float | None = _optional("decoding: the teacher's share of the score (default: 0.75)")
    fertility_rule: Rule | None = _optional("decoding: how to choose fertilities (default: argmax)")
    bf16: bool = II("common.bf16")
    best_checkpoint_metric: str = II("checkpoint.best_checkpoint_metric")
    maximize_best_checkpoint_metric: bool = II("checkpoint.maximize_best_checkpoint_metric")


def section(cfg: Any, name: str) -> Any:
    """Another group of the command's flags, such as "checkpoint", beside the task's `cfg`; None outside a command."""
    root = cfg._get_root() if isinstance(cfg, DictConfig) else None
    return root.get(name) if isinstance(root, DictConfig) else None
