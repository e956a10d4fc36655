"""A --user-dir that gives fairseq's own non-autoregressive Transformer the optimiser that ours have."""

from fairseq.tasks import register_task
from fairseq.tasks.translation_lev import TranslationLevenshteinConfig, TranslationLevenshteinTask

from nat_ctc.plugin.teacher import use_fused_dropout
from nat_ctc.training.muon import mark_hidden_matrices


@register_task("translation_lev_muon", dataclass=TranslationLevenshteinConfig)
class Task(TranslationLevenshteinTask):
    def build_model(self, cfg, from_checkpoint=False):
        model = super().build_model(cfg, from_checkpoint)
        mark_hidden_matrices(model)
        use_fused_dropout(model)
        return model
