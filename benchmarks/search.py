"""Beam search with an n-gram model beside pyctcdecode's and flashlight-text's, from the same frame posteriors.

Each decoder's pruning is the fastest that loses under 0.1 BLEU to its own widest on the validation set.

Each peer is set beside our search with the same objective. pyctcdecode has a bonus for each token, as we do.
flashlight-text has none, so there both get posteriors with as much taken off each blank.
"""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
import torch
from sacrebleu import corpus_bleu
from typer import Option

from benchmarks.harness import ENGLISH_GERMAN, Model, command, print_header, print_machine, print_row, timed
from nat_ctc.models.translator import CtcTranslator, Head
from nat_ctc.runtime.stored import DEMO, Stored
from nat_ctc.runtime.torch_model import load_model
from nat_ctc.search.fusion import ARPA_WEIGHT, LENGTH_BONUS, load_fusion
from nat_ctc.search.ranking import Search
from nat_ctc.search.selection import select
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import BLANK, EOS, UNK, Subwords
from nat_ctc_data_prep.corpus import read_pairs

type Decode = Callable[[np.ndarray], Sequence[int]]


class Setup(NamedTuple):
    """What every decoder is made from."""

    subwords: Subwords
    arpa: Path
    arpa_weight: float
    length_bonus: float
    beam: int
    scratch: Path


class Split(NamedTuple):
    """Each sentence's log posteriors, (T, V), and its reference."""

    log_probs: list[np.ndarray]
    references: list[str]


@torch.no_grad()
def posteriors(model: CtcTranslator, subwords: Subwords, prefix: Path, count: int) -> Split:
    pairs = list(read_pairs(prefix, ENGLISH_GERMAN))
    sources, references = zip(*pairs[:: max(len(pairs) // count, 1)][:count], strict=True)
    batches = (torch.tensor([[BLANK, *ids, EOS]]) for ids in subwords.encode(sources))
    heads = (Head(model(tokens, torch.tensor([tokens.shape[1]]))[0].states) for tokens in batches)
    return Split([model.logits(head)[0].log_softmax(1).numpy() for head in heads], list(references))


def ours(setup: Setup) -> dict[str, Decode]:
    fusion = load_fusion(setup.subwords, setup.arpa, setup.arpa_weight, setup.length_bonus, None)
    search = Search(beam=setup.beam, fusion=fusion)

    def decode(log_probs: np.ndarray) -> tuple[int, ...]:
        symbols = np.zeros((len(log_probs), search.choices() + 1), np.int64)
        select(log_probs, UNK, symbols)
        return search.propose([(symbols, log_probs[np.arange(len(symbols))[:, None], symbols])], 0)[0][0]

    return {"defaults": decode}


def flashlight(setup: Setup) -> dict[str, Decode]:
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    model = KenLM(str(setup.arpa), Dictionary([setup.subwords.piece(symbol) for symbol in range(len(setup.subwords))]))

    def decoder(tokens: int, threshold: float) -> Decode:
        weight = setup.arpa_weight * math.log(10)  # its model scores in log10
        options = fl.LexiconFreeDecoderOptions(setup.beam, tokens, threshold, weight, 0.0, True, fl.CriterionType.CTC)
        search = fl.LexiconFreeDecoder(options, model, BLANK, BLANK, [])

        def decode(log_probs: np.ndarray) -> list[int]:
            best = max(search.decode(log_probs.ctypes.data, *log_probs.shape), key=lambda found: found.score)
            return [symbol for symbol, _ in itertools.groupby(best.tokens) if symbol > BLANK]

        return decode

    return {
        f"{tokens} tokens, threshold {threshold}": decoder(tokens, threshold)
        for tokens, threshold in ((17, 25), (8, 10), (4, 6), (3, 4), (2, 3))
    }


def pyctcdecode(setup: Setup) -> dict[str, Decode]:
    from pyctcdecode import build_ctcdecoder

    # Its model is over words, so each subword is given to it as a word of its own.
    names = {setup.subwords.piece(symbol): f"w{symbol}w" for symbol in range(UNK + 1, len(setup.subwords))}
    lines = (
        "\t".join(" ".join(names.get(word, word) for word in field.split(" ")) for field in line.split("\t"))
        for line in read_lines(setup.arpa)
    )
    (path := setup.scratch / "words.arpa").write_text("\n".join(lines) + "\n")
    labels = ["", *(f"\u2581w{symbol}w" for symbol in range(1, len(setup.subwords)))]
    search = build_ctcdecoder(labels, str(path), alpha=setup.arpa_weight, beta=setup.length_bonus, unk_score_offset=0)

    def decoder(least: float, threshold: float) -> Decode:
        options = {"beam_width": setup.beam, "token_min_logp": -least, "beam_prune_logp": -threshold}
        return lambda log_probs: [
            int(word.strip("w")) for word in search.decode(log_probs, **options).split() if word[0] == "w"
        ]

    return {
        f"token_min_logp -{least}, beam_prune_logp -{threshold}": decoder(least, threshold)
        for least, threshold in ((5, 10), (4, 6), (3, 4), (2, 3))
    }


def measure(decode: Decode, split: Split, subwords: Subwords) -> tuple[float, float]:
    """Sentences a second, and BLEU."""
    decode(split.log_probs[0])  # compiles
    found, milliseconds = timed(lambda: list(map(decode, split.log_probs)))
    return 1000 * len(found) / milliseconds, corpus_bleu(list(map(subwords.decode, found)), [split.references]).score


def print_best(
    objective: str, name: str, decoders: dict[str, Decode], valid: Split, test: Split, subwords: Subwords
) -> None:
    """The row of the pruning that is chosen on `valid`. The first of the `decoders` has the widest."""
    trials = {pruning: measure(decode, valid, subwords) for pruning, decode in decoders.items()}
    (_, widest_bleu), *_ = trials.values()
    _, best = max((rate, pruning) for pruning, (rate, bleu) in trials.items() if bleu > widest_bleu - 0.1)
    rate, bleu = measure(decoders[best], test, subwords)
    print_row(objective, name, best, f"{rate:,.0f}", f"{bleu:.2f}")


def main(
    arpa: Annotated[Path, Option(help="From nat-ctc lm, over the model's subwords.")],
    valid: Annotated[Path, Option(help="The prefix of English-German pairs, to choose the pruning on.")],
    test: Annotated[Path, Option(help="The prefix of the pairs to time and score.")],
    model: Model = None,
    lines: Annotated[int, Option(min=1, help="The size of the sample of each. A line takes about 2 MB.")] = 300,
    beam: Annotated[int, Option(min=1, help="Beam size.")] = 8,
    arpa_weight: Annotated[float, Option(help="As for nat-ctc translate.")] = ARPA_WEIGHT,
    length_bonus: Annotated[float, Option(help="As for nat-ctc translate.")] = LENGTH_BONUS,
) -> None:
    """Time the beam search on one core, beside each peer that is installed. It does not use a model's label head.

    Install the peers with `pip install --no-deps pyctcdecode pygtrie kenlm flashlight-text`, which keeps pyctcdecode
    from downgrading NumPy. On Python 3.14, kenlm 0.3 builds only after `cython --cplus python/kenlm.pyx` in its source.
    """
    print_machine("numba")
    network, subwords = load_model(Stored(model or DEMO)), Subwords.load(model or DEMO)
    tuning, timing = (posteriors(network, subwords, prefix, lines) for prefix in (valid, test))
    print_header("Length control", "Decoder", "Pruning", "Sentences a second", "BLEU")
    with TemporaryDirectory() as scratch:
        for objective, peer, bonus in ("Token bonus", pyctcdecode, length_bonus), ("Blank penalty", flashlight, 0.0):
            for log_probs in (*tuning.log_probs, *timing.log_probs):
                log_probs[:, BLANK] -= length_bonus - bonus
            setup = Setup(subwords, arpa, arpa_weight, bonus, beam, Path(scratch))
            print_best(objective, "nat-ctc", ours(setup), tuning, timing, subwords)
            if find_spec(peer.__name__):
                print_best(objective, peer.__name__, peer(setup), tuning, timing, subwords)
            else:
                print(f"{peer.__name__} is not installed. See --help.", file=sys.stderr)


app = command(main)
if __name__ == "__main__":
    app()
