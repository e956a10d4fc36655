"""The `nat_fertility_*` architectures and the `nat_fertility` criterion."""

import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.criterions import register_criterion
from fairseq.data import LanguagePairDataset
from fairseq.data.indexed_dataset import MMapIndexedDataset
from fairseq.models import register_model
from torch import Tensor

from nat_ctc.folders import ALIGNMENTS, read_manifest
from nat_ctc.models.fertility import FertilityConfig, FertilityTranslator
from nat_ctc.models.translator import SIZES
from nat_ctc.plugin import teacher
from nat_ctc.plugin.criterion import TokenCriterion, TokenCriterionConfig, check_shares
from nat_ctc.plugin.model import Cost, NatCtcModel, refuse_flags, register_sizes, shape_of
from nat_ctc.search.fertility import FertilityDecoder
from nat_ctc.search.ranking import Search
from nat_ctc.training.fertility import FertilityObjective
from nat_ctc.training.objective import Batch

# Layers before and after the copying. Each encoder is as deep as that of its recipe's teacher.
_DEPTHS = {"tiny": (4, 2), "iwslt": (6, 4), "base": (6, 6)}


@register_model("nat_fertility")
class NatFertilityModel(NatCtcModel):
    """The criterion of its training decides whether its frames are tokens or CTC's."""

    criteria = ("nat_fertility", "nat_ctc")

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        NatCtcModel.add_args(parser)
        flag = parser.add_argument
        flag("--uniform-copying", action="store_true", help="copy the source evenly, using only the fertilities' sum")
        flag("--encoder-from", help="start the encoder and the embeddings from this teacher's checkpoint")

    @staticmethod
    def build_translator(args: Namespace, task: Any) -> FertilityTranslator:
        is_ctc = args.criterion == "nat_ctc"
        if not args.decoder_layers:
            raise ValueError("A fertility model needs at least one decoder layer.")
        if not is_ctc:
            refuse_flags(args, "--criterion nat_fertility", "intermediate_layers", "self_conditioning", "label_context")
            if args.upsampling not in (None, 1):
                raise ValueError("--criterion nat_fertility has one frame for each token. Leave --upsampling out.")
        args.upsampling = args.upsampling or 1 + is_ctc  # two frames a token fit any repeats
        config = FertilityConfig(**shape_of(args, task), uniform_copying=args.uniform_copying, is_ctc=is_ctc)
        translator = FertilityTranslator(config)
        if args.encoder_from:
            teacher.copy_encoder(teacher.load(Path(args.encoder_from), task), translator)
            args.encoder_from = None  # a checkpoint must not need the teacher
        return translator

    @property
    def cost(self) -> Cost:
        return Cost(1, self.frame_cost)

    def decoder_for(self, translators: list[Any], search: Search, temperature: float) -> Any:
        if len({translator.config.is_ctc for translator in translators}) > 1:
            raise ValueError("An ensemble in --path cannot mix fertility models of different criteria.")
        if self.translator.config.is_ctc:
            return super().decoder_for(translators, search, temperature)
        return FertilityDecoder(models=translators, search=search)


register_sizes(
    "nat_fertility",
    {
        name: SIZES[name] | {"encoder_layers": first, "decoder_layers": second}
        for name, (first, second) in _DEPTHS.items()
    },
    uniform_copying=False,
    encoder_from=None,
)


def load_origins(cfg: Any, split: str, pairs: LanguagePairDataset) -> MMapIndexedDataset:
    """The source position of each target token of a split, from `nat-ctc align`."""
    folder = Path(cfg.data, ALIGNMENTS)
    if not folder.exists():
        raise FileNotFoundError(f"A fertility model needs word alignments. Run: nat-ctc align {shlex.quote(cfg.data)}")
    manifest = read_manifest(folder, ALIGNMENTS)
    if manifest["source"] != cfg.source_lang:
        raise ValueError(
            f"{folder} aligns from {manifest['source']}. Prepare and align a folder from {cfg.source_lang}."
        )
    origins = MMapIndexedDataset(str(folder / split)) if split in manifest["pairs"] else None
    if origins is None or not np.array_equal(origins.sizes + 1, pairs.tgt_sizes):
        raise ValueError(f"{folder} does not fit the {split} split. Run: nat-ctc align {shlex.quote(cfg.data)}")
    return origins


@dataclass
class NatFertilityCriterionConfig(TokenCriterionConfig):
    label_smoothing: float = field(default=0.1, metadata={"help": "share of each token's mass spread evenly"})
    teacher: str | None = field(default=None, metadata={"help": "fine-tune against this teacher's checkpoint"})
    teacher_weight: float = field(default=0.25, metadata={"help": "share of the loss for the teacher's two terms"})


@register_criterion("nat_fertility", dataclass=NatFertilityCriterionConfig)
class NatFertilityCriterion(TokenCriterion):
    """Validation reports the plain loss with the aligner's fertilities."""

    def __init__(self, cfg: NatFertilityCriterionConfig, task: Any) -> None:
        super().__init__(cfg, task)
        check_shares(cfg, "label_smoothing", "teacher_weight")
        # Inside a function, the teacher is neither trained nor saved.
        scorer = partial(teacher.log_probs, teacher.load(Path(cfg.teacher), task)) if cfg.teacher else None
        self.objective = FertilityObjective(
            label_smoothing=cfg.label_smoothing, teacher=scorer, teacher_weight=cfg.teacher_weight
        )

    def step(self, model: Any, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        return (self.objective if model.training else FertilityObjective())(model.translator, batch)
