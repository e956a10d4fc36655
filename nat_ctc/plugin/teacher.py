"""A stock fairseq Transformer as a teacher: in training, as a scorer, and as a start. Its checkpoints stay stock."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.models.transformer import TransformerModelBase
from fairseq.modules import FairseqDropout
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from nat_ctc.models import fused
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.text.subwords import EOS, PAD

_TOKENS_AT_ONCE = 4096


class _FusedDropout(FairseqDropout):
    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        return fused.dropout(x, self.p) if self.training else super().forward(x, inplace)


def use_fused_dropout(model: nn.Module) -> None:
    """Replace the dropout modules of a model in training: on a CPU, torch's masks are a large share of a step."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is FairseqDropout:
                setattr(parent, name, _FusedDropout(child.p, child.module_name))


def load(path: Path, task: Any) -> Any:
    """A frozen teacher with the vocabulary and the languages of `task`."""
    with torch.random.fork_rng():
        hub = load_hub([path], Path(task.cfg.data.split(":")[0]))
    if not isinstance(hub.models[0], TransformerModelBase):
        raise ValueError(f"{path} is a {hub.cfg.model._name} model. A teacher is a stock Transformer.")
    if (hub.task.cfg.source_lang, hub.task.cfg.target_lang) != (task.cfg.source_lang, task.cfg.target_lang):
        raise ValueError(f"The teacher {path} translates from {hub.task.cfg.source_lang}, not {task.cfg.source_lang}.")
    if hub.tgt_dict.symbols != task.tgt_dict.symbols:
        raise ValueError(f"The teacher {path} has other subwords than {task.cfg.data}. Train both on the same.")
    return hub.models[0].requires_grad_(False)


def log_probs(teacher: Any, sources: Tensor, targets: Tensor) -> Tensor:
    """Each next token's distribution (B, U + 1, V), for `<s> ... </s>` sources and bare targets, right-padded."""
    tokens, rows = sources[:, 1:].unique_consecutive(dim=0, return_inverse=True)  # a beam shares its source
    encoder = teacher.to(sources.device).encoder
    encoded = encoder.reorder_encoder_out(encoder(tokens, (tokens != PAD).sum(1)), rows)
    return teacher.decoder(F.pad(targets, (1, 0), value=EOS), encoded)[0].float().log_softmax(2)


@torch.no_grad()
def score(teacher: Any, sources: Tensor, translations: Sequence[Sequence[int]]) -> list[float]:
    """The log probability of each source's translation, with its `</s>`."""
    ended = pad_sequence([torch.tensor([*ids, EOS]) for ids in translations], True, PAD).to(sources.device)
    size, totals = max(_TOKENS_AT_ONCE // ended.shape[1], 1), []
    for tokens, targets in zip(sources.split(size), ended.split(size), strict=True):
        chosen = log_probs(teacher, tokens, targets[:, :-1]).gather(2, targets[..., None])[..., 0]
        totals += (chosen * (targets != PAD)).sum(1).tolist()
    return totals


@torch.no_grad()
def copy_encoder(teacher: Any, translator: CtcTranslator) -> None:
    """Our layers have no biases outside their norms, so the teacher's are left behind."""
    encoder, config = teacher.encoder, translator.config
    first = encoder.layers[0]
    found = len(encoder.layers), first.fc1.in_features, first.fc1.out_features, first.self_attn.num_heads
    if found != (config.encoder_layers, config.width, config.inner, config.heads):
        flags = "--encoder-layers {} --embed-dim {} --ffn-dim {} --attention-heads {}".format(*found)
        raise ValueError(f"--encoder-from needs the teacher's sizes. Add {flags}.")
    if encoder.layer_norm is None:
        raise ValueError("--encoder-from needs a teacher that was trained with --encoder-normalize-before.")
    (translator.source_embedding or translator.embedding).weight.copy_(encoder.embed_tokens.weight)
    translator.encoder_norm.load_state_dict(encoder.layer_norm.state_dict())
    layers: Any = translator.encoder
    for ours, theirs in zip(layers, encoder.layers, strict=True):
        attention = theirs.self_attn
        ours.attention.norm.load_state_dict(theirs.self_attn_layer_norm.state_dict())
        ours.attention.inputs.weight.copy_(
            torch.cat([each.weight for each in (attention.q_proj, attention.k_proj, attention.v_proj)])
        )
        ours.attention.output.weight.copy_(attention.out_proj.weight)
        ours.attention.distance_bias.zero_()
        ours.feed_forward.norm.load_state_dict(theirs.final_layer_norm.state_dict())
        ours.feed_forward.expand.weight.copy_(theirs.fc1.weight)
        ours.feed_forward.output.weight.copy_(theirs.fc2.weight)
