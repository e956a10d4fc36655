"""The `nat_ctc_*` architectures, and what the other kinds share with them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from fairseq.criterions import CRITERION_REGISTRY
from fairseq.models import BaseFairseqModel, register_model, register_model_architecture
from torch import Tensor

from nat_ctc.models.translator import SIZES, SMALL, CtcTranslator, TranslatorConfig
from nat_ctc.search.decoder import Decoder
from nat_ctc.search.ranking import Search
from nat_ctc.training.objective import Batch
from nat_ctc.training.prior import LabelPrior

# fairseq's usual names for a `TranslatorConfig`'s sizes
_FLAGS = {"width": "embed_dim", "inner": "ffn_dim", "heads": "attention_heads"}
_DEFAULTS = {
    "upsampling": None,
    "cross_attention": False,
    "no_frame_positions": False,
    "intermediate_layers": None,
    "self_conditioning": False,
    "label_context": 0,
    "blank_penalty": 1.0,
}


class Cost(NamedTuple):
    """What `--max-tokens` counts for each source position and each target position."""

    source: int
    target: int = 0


def layer_list(text: str) -> list[int]:
    """Numbers separated by commas."""
    return sorted({int(number) for number in text.split(",")})


@register_model("nat_ctc")
class NatCtcModel(BaseFairseqModel):
    """A `CtcTranslator`, with the label prior that training keeps beside it."""

    criteria: ClassVar[tuple[str, ...]] = ("nat_ctc",)

    def __init__(self, translator: Any) -> None:
        super().__init__()
        self.translator = translator
        self.prior = LabelPrior(translator.config.symbols)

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
        flag("--label-context", type=int, help="add a light head that reads this many labels before each frame")
        flag("--blank-penalty", type=float, help="nats off each blank when decoding, against short translations")

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> NatCtcModel:
        name = getattr(args, "arch", None) or args._name
        if not hasattr(task, "fit_upsampling"):
            raise ValueError(f"A {name} model needs its own task. Add --task nat_translation.")
        criterion = CRITERION_REGISTRY.get(getattr(args, "criterion", cls.criteria[0]), object)
        if not issubclass(criterion, tuple(CRITERION_REGISTRY[each] for each in cls.criteria)):
            raise ValueError(f"A {name} model trains with --criterion {' or '.join(cls.criteria)}.")
        return cls(cls.build_translator(args, task))

    @staticmethod
    def build_translator(args: Namespace, task: Any) -> CtcTranslator:
        # fairseq saves `args` in each checkpoint, and with it the factor that is chosen here.
        if args.upsampling is None:
            args.upsampling = task.fit_upsampling()
        return CtcTranslator(TranslatorConfig(**shape_of(args, task)))

    @property
    def is_upsampling_ctc(self) -> bool:
        """Whether it is of this kind or a variant of it, and neither a fertility model nor a transducer."""
        return self.criteria == NatCtcModel.criteria

    @property
    def frame_cost(self) -> int:
        """The frames of one position, counted once for each head whose logits are held."""
        config = self.translator.config
        return config.upsampling * (1 + config.self_conditioning * len(config.intermediate_layers))

    @property
    def cost(self) -> Cost:
        return Cost(self.frame_cost)

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        """A model without a label head can be fine-tuned into one with it, since a new head changes nothing."""
        head = {name: value for name, value in self.state_dict().items() if ".label_head." in name}
        return super().load_state_dict(head | state_dict, *args, **kwargs)

    def decoder_for(self, translators: list[Any], search: Search, temperature: float) -> Any:
        """What decodes an ensemble of this model's kind."""
        return Decoder(models=translators, search=search, temperature=temperature)

    def forward(self, step: Callable[[Any, Batch], Any], batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The whole step, since DistributedDataParallel must see every use of a parameter."""
        return step(self, batch)


def shape_of(args: Namespace, task: Any) -> dict[str, Any]:
    """The fields of a `TranslatorConfig`."""
    sources, targets = task.source_dictionary, task.target_dictionary
    middle = [args.decoder_layers // 2] if args.self_conditioning and args.decoder_layers else []
    return {
        "symbols": len(targets),
        "source_symbols": None if sources == targets else len(sources),
        "width": args.embed_dim,
        "inner": args.ffn_dim,
        "heads": args.attention_heads,
        "encoder_layers": args.encoder_layers,
        "decoder_layers": args.decoder_layers,
        "upsampling": args.upsampling,
        "cross_attention": args.cross_attention,
        "frame_positions": not args.no_frame_positions,
        "intermediate_layers": tuple(args.intermediate_layers or middle),
        "self_conditioning": args.self_conditioning,
        "label_context": args.label_context,
        "dropout": args.dropout,
        "blank_penalty": args.blank_penalty,
    }


def refuse_flags(args: Namespace, kind: str, *names: str) -> None:
    """Refuse model flags that would have no effect."""
    for name in names:
        if getattr(args, name):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {kind}. Leave it out.")


def register_sizes(kind: str, sizes: dict[str, dict[str, Any]], **defaults: Any) -> None:
    """Register `{kind}_tiny` and the others."""
    for name, shape in sizes.items():
        values = {_FLAGS.get(key, key): value for key, value in shape.items()} | _DEFAULTS | defaults

        @register_model_architecture(kind, f"{kind}_{name}")
        def fill(args: Namespace, values: dict[str, Any] = values) -> None:
            for key, value in values.items():
                if not hasattr(args, key):  # under hydra, `args` is a DictConfig
                    setattr(args, key, value)


register_sizes("nat_ctc", SIZES)
register_sizes("nat_ctc", {"small": SMALL}, label_context=4)
