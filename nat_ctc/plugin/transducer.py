"""The `nat_transducer_*` architectures and their criterion."""

from argparse import Namespace
from typing import Any

from fairseq.criterions import register_criterion
from fairseq.models import register_model
from torch import Tensor

from nat_ctc.ctc.transducer import log_likelihood
from nat_ctc.models.transducer import Transducer
from nat_ctc.models.translator import SIZES, TranslatorConfig
from nat_ctc.plugin.criterion import TokenCriterion, TokenCriterionConfig
from nat_ctc.plugin.model import Cost, NatCtcModel, refuse_flags, register_sizes, shape_of
from nat_ctc.search.ranking import Search
from nat_ctc.search.transducer import TransducerDecoder
from nat_ctc.training.objective import Batch


@register_model("nat_transducer")
class NatTransducerModel(NatCtcModel):
    """A frame may emit any number of tokens, so every pair has an alignment at any upsampling factor."""

    criteria = ("nat_transducer",)

    @staticmethod
    def build_translator(args: Namespace, task: Any) -> Transducer:
        refuse_flags(args, "a transducer", "intermediate_layers", "self_conditioning", "label_context")
        return Transducer(TranslatorConfig(**shape_of(args, task)))

    @property
    def cost(self) -> Cost:
        return Cost(self.frame_cost, 1)

    def decoder_for(self, translators: list[Any], search: Search, temperature: float) -> TransducerDecoder:
        return TransducerDecoder(models=translators, search=search)


register_sizes("nat_transducer", SIZES, upsampling=2)


@register_criterion("nat_transducer", dataclass=TokenCriterionConfig)
class NatTransducerCriterion(TokenCriterion):
    """The negative log of the sum over all alignments."""

    def step(self, model: Any, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        frames, _ = model.translator(batch.sources, batch.source_lengths)
        blanks, labels = model.translator.lattice(frames, batch.targets)
        loss = -log_likelihood(blanks, labels, frames.lengths, batch.target_lengths).sum().float()
        return loss, {"loss": loss.detach()}
