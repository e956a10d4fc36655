"""The settings of `nat-ctc recipe`. Batch sizes are for one process."""

from typing import NamedTuple

NGRAM_MATCHING = "--ngram-weight 1 --glancing 0 --blank-penalty 0"
DEEP_ENCODER = "--encoder-layers 6 --decoder-layers 0"
STUDENT = """
    --arch nat_ctc_small --criterion nat_ctc --lr 0.005 --max-tokens 4800 --glancing 0
    --sampled-labels 800 --glossary-rate 0.15
"""
STUDENT_VOCABULARY = 8000


class Stage(NamedTuple):
    """Flags of fairseq-train, and how long to train."""

    flags: str
    updates: int


class Preset(NamedTuple):
    """Each CTC stage continues from the previous one. It inherits that stage's flags, and its own override them."""

    teacher_vocabulary: int
    vocabulary: int
    teacher: Stage
    baseline: Stage
    student: Stage
    fine_tuning: Stage


class Round(NamedTuple):
    """The second round of distillation from drafts.

    The student trains on its own drafts as reranked by the teacher, and is then fine-tuned on the references.
    """

    student: Stage
    fine_tuning: Stage  # added to the flags of the baseline's fine-tuning


def transformer(encoder_layers: int, decoder_layers: int, width: int, inner: int, heads: int) -> str:
    """The flags of a stock pre-norm Transformer and its criterion."""
    sides = (
        f"--{side}-layers {layers} --{side}-embed-dim {width} --{side}-ffn-embed-dim {inner} "
        f"--{side}-attention-heads {heads} --{side}-normalize-before"
        for side, layers in (("encoder", encoder_layers), ("decoder", decoder_layers))
    )
    return (
        f"--arch transformer {' '.join(sides)} --share-all-embeddings "
        """--criterion label_smoothed_cross_entropy --label-smoothing 0.1 """
        """--eval-bleu-args {"beam":1,"max_len_a":2,"max_len_b":10}"""
    )


PRESETS = {
    "multi30k": Preset(
        3000,
        5600,  # which gives the student as many parameters as the teacher
        Stage(f"{transformer(4, 3, 128, 384, 4)} --dropout 0.2 --lr 0.006 --max-tokens 2400", 5500),
        Stage(
            f"--arch nat_ctc_tiny {DEEP_ENCODER} --dropout 0.15 --lr 0.006 --max-tokens 4800 --consistency-weight 0.5",
            5500,
        ),
        Stage("--dropout 0.1 --lr 0.004 --max-tokens 3600 --consistency-weight 0", 5000),
        Stage(
            f"{NGRAM_MATCHING} --dropout 0.1 --lr 0.003 --consistency-weight 0.03 --consistency-masking 0.02 --seed 2",
            1700,
        ),
    ),
    "iwslt14": Preset(
        10_000,
        10_000,
        Stage(f"{transformer(6, 6, 512, 1024, 4)} --dropout 0.3 --lr 0.002 --max-tokens 8000", 25_000),
        Stage("--arch nat_ctc_iwslt --lr 0.003 --max-tokens 24000", 15_000),
        Stage("", 45_000),
        Stage(f"{NGRAM_MATCHING} --lr 0.0003", 2000),
    ),
    "wmt14": Preset(
        32_000,
        32_000,
        Stage(
            f"{transformer(6, 6, 512, 2048, 8)} --dropout 0.1 --lr 0.001 --max-tokens 16000 --update-freq 2", 100_000
        ),
        Stage("--arch nat_ctc_base --lr 0.001 --max-tokens 48000 --update-freq 4", 30_000),
        Stage("", 120_000),
        Stage(f"{NGRAM_MATCHING} --lr 0.0001 --max-tokens 12000 --update-freq 16", 5000),
    ),
}
SECOND_ROUNDS = {"multi30k": Round(Stage("", 7500), Stage("--lr 0.001 --seed 3", 800))}  # only these try drafts
