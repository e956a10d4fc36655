"""The `nat_ctc_*` architectures."""

from argparse import ArgumentParser, Namespace
from typing import Any

from fairseq.models import BaseFairseqModel, register_model, register_model_architecture
from torch import Tensor

from nat_ctc.models.translator import SIZES, CtcTranslator, TranslatorConfig
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.prior import LabelPrior

# fairseq's usual names for a `TranslatorConfig`'s sizes
_FLAGS = {"width": "embed_dim", "inner": "ffn_dim", "heads": "attention_heads"}
_DEFAULTS = {
    "upsampling": None,
    "cross_attention": False,
    "no_frame_positions": False,
    "intermediate_layers": None,
    "self_conditioning": False,
    "blank_penalty": 1.0,
}


def layer_list(text: str) -> list[int]:
    """Numbers separated by commas."""
    return sorted({int(number) for number in text.split(",")})


@register_model("nat_ctc")
class NatCtcModel(BaseFairseqModel):
    """A `CtcTranslator`, with the label prior that training keeps beside it."""

    def __init__(self, config: TranslatorConfig) -> None:
        super().__init__()
        self.translator = CtcTranslator(config)
        self.prior = LabelPrior(config.symbols)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        flag = parser.add_argument
        flag("--embed-dim", type=int, help="width of the model")
        flag("--ffn-dim", type=int, help="width inside the feed-forward blocks")
        flag("--attention-heads", type=int, help="attention heads in each layer")
        flag("--encoder-layers", type=int, help="layers before the upsampling")
        flag("--decoder-layers", type=int, help="layers after it; 0 is the deep-encoder variant")
        flag("--dropout", type=float, help="dropout rate")
        flag(
            "--upsampling", type=int, help="frames for each source token (default: the fewest that fit 99.5%% of pairs)"
        )
        flag("--cross-attention", action="store_true", help="decoder layers also attend to the encoder")
        flag("--no-frame-positions", action="store_true", help="add no position encodings after the upsampling")
        flag("--intermediate-layers", type=layer_list, help="add CTC heads after these decoder layers, as in 1,2")
        flag("--self-conditioning", action="store_true", help="feed each intermediate head's guess to the next layer")
        flag("--blank-penalty", type=float, help="nats off each blank when decoding, against short translations")

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "NatCtcModel":
        if not hasattr(task, "fit_upsampling"):
            raise ValueError(f"A {args.arch} model needs its own task. Add --task nat_translation.")
        # fairseq saves `args` in each checkpoint, and with it the factor that is chosen here.
        if args.upsampling is None:
            args.upsampling = task.fit_upsampling()
        sources, targets = task.source_dictionary, task.target_dictionary
        middle = [args.decoder_layers // 2] if args.self_conditioning and args.decoder_layers else []
        config = TranslatorConfig(
            symbols=len(targets),
            source_symbols=None if sources == targets else len(sources),
            width=args.embed_dim,
            inner=args.ffn_dim,
            heads=args.attention_heads,
            encoder_layers=args.encoder_layers,
            decoder_layers=args.decoder_layers,
            upsampling=args.upsampling,
            cross_attention=args.cross_attention,
            frame_positions=not args.no_frame_positions,
            intermediate_layers=tuple(args.intermediate_layers or middle),
            self_conditioning=args.self_conditioning,
            dropout=args.dropout,
            blank_penalty=args.blank_penalty,
        )
        return cls(config)

    def forward(self, batch: Batch, objective: Objective) -> tuple[Tensor, dict[str, Tensor]]:
        """The whole step, since DistributedDataParallel must see every use of a parameter."""
        return objective(self.translator, self.prior, batch)


def _register(name: str, defaults: dict[str, Any]) -> None:
    @register_model_architecture("nat_ctc", name)
    def fill(args: Namespace) -> None:
        for key, value in defaults.items():
            vars(args).setdefault(key, value)


for _name, _sizes in SIZES.items():
    _register(f"nat_ctc_{_name}", {_FLAGS.get(key, key): value for key, value in _sizes.items()} | _DEFAULTS)
