"""The upsampling Transformer with a CTC output (Libovický and Helcl, 2018)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nat_ctc.models import fused
from nat_ctc.models.head import LabelHead
from nat_ctc.models.layers import Encoded, Layer, Projection, sinusoids

SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"width": 128, "inner": 384, "heads": 4, "encoder_layers": 3, "decoder_layers": 3, "dropout": 0.05},
    "iwslt": {"width": 256, "inner": 1024, "heads": 4, "encoder_layers": 6, "decoder_layers": 4, "dropout": 0.2},
    "base": {"width": 512, "inner": 2048, "heads": 8, "encoder_layers": 9, "decoder_layers": 3, "dropout": 0.1},
}
SMALL = {"width": 192, "inner": 576, "heads": 4, "encoder_layers": 7, "decoder_layers": 1, "dropout": 0.0}


@dataclass(frozen=True, kw_only=True)
class TranslatorConfig:
    """The shape of a `CtcTranslator`. Without `source_symbols`, both sides share one embedding."""

    symbols: int
    source_symbols: int | None = None
    width: int
    inner: int
    heads: int
    encoder_layers: int
    decoder_layers: int
    upsampling: int
    cross_attention: bool = False
    frame_positions: bool = True
    intermediate_layers: tuple[int, ...] = ()
    self_conditioning: bool = False
    label_context: int = 0  # how many labels the label head reads; 0 for no such head
    dropout: float = 0.1
    blank_penalty: float = 0.0  # nats off each blank when searching: doubt about a word favours saying nothing

    def __post_init__(self) -> None:
        if self.heads < 1 or self.width % self.heads or self.width % 2:
            raise ValueError(f"The width, {self.width}, must be even and a multiple of the {self.heads} heads.")
        if self.upsampling < 1:
            raise ValueError(f"The upsampling factor must be at least 1, not {self.upsampling}.")
        if self.label_context < 0:
            raise ValueError(f"The label context must be at least 0, not {self.label_context}.")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"Dropout must be at least 0 and less than 1, not {self.dropout}.")
        if self.cross_attention and not self.decoder_layers:
            raise ValueError("Cross-attention needs at least one decoder layer.")
        if self.self_conditioning and not self.intermediate_layers:
            raise ValueError("Self-conditioning needs at least one intermediate layer, and so a decoder layer.")
        for layer in self.intermediate_layers:
            if not 0 <= layer < self.decoder_layers:
                raise ValueError(
                    f"Intermediate layer {layer} does not exist: with {self.decoder_layers} decoder layers, "
                    "a head follows the split (0) or any decoder layer but the last."
                )


class Head(NamedTuple):
    """One prediction: normalised states (B, T, D), and their logits (B, T, V) if already computed."""

    hidden: Tensor
    logits: Tensor | None = None


class CtcTranslator(nn.Module):
    """Encode, split each state into `upsampling` frames, refine those, and label each frame."""

    def __init__(self, config: TranslatorConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        shape = width, config.inner, config.heads, config.dropout
        self.embedding = _embedding(config.symbols, width)
        self.source_embedding = _embedding(config.source_symbols, width) if config.source_symbols else None
        self.encoder = nn.ModuleList(Layer(*shape) for _ in range(config.encoder_layers))
        self.encoder_norm = nn.LayerNorm(width)
        self.splitter = nn.Linear(width, config.upsampling * width)
        self.decoder = nn.ModuleList(
            Layer(*shape, cross_attention=config.cross_attention) for _ in range(config.decoder_layers)
        )
        self.output_norm = nn.LayerNorm(width)
        self.conditioner = Projection(config.symbols, width) if config.self_conditioning else None
        self.label_head = LabelHead(width, config.label_context) if config.label_context else None

    def embed(self, symbols: Tensor) -> Tensor:
        """Target symbols as states."""
        return self.embedding(symbols) * self.config.width**0.5

    def embed_source(self, tokens: Tensor) -> Tensor:
        """Source tokens as states."""
        return (self.source_embedding or self.embedding)(tokens) * self.config.width**0.5

    def encode(self, tokens: Tensor, lengths: Tensor) -> Encoded:
        """Encode right-padded `tokens` (B, S)."""
        embedded = self.embed_source(tokens)
        positions = sinusoids(embedded).expand_as(embedded)
        states = fused.add_dropout(positions, embedded, self.config.dropout * self.training)
        for layer in self.encoder:
            states = layer(states, lengths)
        return Encoded(self.encoder_norm(states), lengths)

    def split(self, source: Encoded) -> Encoded:
        """The frames, (B, S * upsampling, D). Autocast leaves this stream in the source's precision."""
        frames = self.splitter(source.states).unflatten(2, (self.config.upsampling, -1)).flatten(1, 2)
        frames = frames.to(source.states.dtype) + source.states.repeat_interleave(self.config.upsampling, 1)
        return Encoded(frames, source.lengths * self.config.upsampling)

    def frames(self, tokens: Tensor, source: Encoded) -> tuple[Encoded, Tensor]:
        """The frames to translate from, and the position in `tokens` that each comes from, (B, T)."""
        frames = self.split(source)
        origins = torch.arange(frames.states.shape[1], device=tokens.device) // self.config.upsampling
        return frames, origins.expand(len(tokens), -1)

    def decode(self, frames: Encoded, source: Encoded, *, every_layer: bool = False) -> list[Head]:
        """The intermediate heads in order, or one before `every_layer`; then the final one."""
        states, heads = frames.states, []
        if self.config.frame_positions:
            states = states + sinusoids(states)
        for depth, layer in enumerate(self.decoder):
            is_intermediate = depth in self.config.intermediate_layers
            if is_intermediate or every_layer:
                head = Head(self.output_norm(states))
                if is_intermediate and self.conditioner is not None:
                    head = Head(head.hidden, logits := self.logits(head))
                    states = states + self.conditioner(logits.softmax(2))
                heads.append(head)
            states = layer(states, frames.lengths, source)
        return [*heads, Head(self.output_norm(states))]

    def logits(self, head: Head) -> Tensor:
        """A head's unnormalised scores, (B, T, V)."""
        return F.linear(head.hidden, self.embedding.weight) if head.logits is None else head.logits

    def column_scores(self, hidden: Tensor, columns: Tensor) -> Tensor:
        """The logits of only the symbols in `columns` (B, C), as (B, T, C)."""
        return hidden @ self.embedding(columns).transpose(1, 2)

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Encoded, Tensor]:
        """The final head's states, which `embedding.weight` projects to logits; and each frame's token, (B, T).

        Tokens are counted without `<s>`, whose frames go to the first.
        """
        source = self.encode(tokens, lengths)
        frames, origins = self.frames(tokens, source)
        return Encoded(self.decode(frames, source)[-1].hidden, frames.lengths), (origins - 1).clamp(min=0)


def _embedding(symbols: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.randn(symbols, width) * 0.5 * width**-0.5, freeze=False)
