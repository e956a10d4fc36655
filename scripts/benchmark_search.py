"""Beam search with one n-gram model beside flashlight-text's and pyctcdecode's, from the same frame posteriors.

`dump` writes the posteriors of the validation and test sets, and `time` runs the decoders on one core. They are
two steps because pyctcdecode needs NumPy 1, and so an environment of its own:
    pip install flashlight-text kenlm pyctcdecode numba sentencepiece sentencex sacrebleu xopen
Each decoder's pruning is the fastest that loses under 0.1 BLEU to its own widest on the validation set.

Each peer is set beside our search with the same objective. pyctcdecode has a bonus for each token, as we do.
flashlight-text has none, so there both get posteriors with as much taken off each blank.
"""

import argparse
import itertools
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sacrebleu import corpus_bleu

from nat_ctc.search.fusion import load_fusion
from nat_ctc.search.ranking import Search
from nat_ctc.search.selection import select
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import BLANK, EOS, UNK, Subwords

Decode = Callable[[np.ndarray], list[int] | tuple[int, ...]]
SPLITS = "valid", "test"


def dump(arguments: argparse.Namespace) -> None:
    import torch

    from nat_ctc.models.translator import Head
    from nat_ctc.plugin.pretrained import load_ctc

    model, task = load_ctc(arguments.checkpoint, arguments.data, "the benchmark")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for split in SPLITS:
        lines = list(read_lines(arguments.data / "text" / f"{split}.{task.cfg.source_lang}"))
        batches = (torch.tensor([[BLANK, *ids, EOS]]) for ids in task.segmenter.subwords.encode(lines))
        with torch.no_grad():
            heads = (Head(model(tokens, torch.tensor([tokens.shape[1]]))[0].states) for tokens in batches)
            np.savez(arguments.out / split, *(model.logits(head)[0].log_softmax(1).numpy() for head in heads))


def ours(arguments: argparse.Namespace, subwords: Subwords, bonus: float) -> dict[str, Decode]:
    fusion = load_fusion(subwords, arguments.arpa, arguments.arpa_weight, bonus, None)
    search = Search(beam=arguments.beam, fusion=fusion)

    def decode(log_probs: np.ndarray) -> tuple[int, ...]:
        symbols = np.zeros((len(log_probs), search.choices() + 1), np.int64)
        select(log_probs, UNK, symbols)
        return search.propose(symbols, log_probs[np.arange(len(symbols))[:, None], symbols], 0)[0]

    return {"defaults": decode}


def flashlight(arguments: argparse.Namespace, subwords: Subwords, _: float) -> dict[str, Decode]:
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    model = KenLM(str(arguments.arpa), Dictionary([subwords.piece(symbol) for symbol in range(len(subwords))]))

    def decoder(tokens: int, threshold: float) -> Decode:
        weight = arguments.arpa_weight * math.log(10)  # its model scores in log10
        options = fl.LexiconFreeDecoderOptions(
            arguments.beam, tokens, threshold, weight, 0.0, True, fl.CriterionType.CTC
        )
        search = fl.LexiconFreeDecoder(options, model, BLANK, BLANK, [])

        def decode(log_probs: np.ndarray) -> list[int]:
            best = max(search.decode(log_probs.ctypes.data, *log_probs.shape), key=lambda found: found.score)
            return [symbol for symbol, _ in itertools.groupby(best.tokens) if symbol > BLANK]

        return decode

    return {
        f"{tokens} tokens, threshold {threshold}": decoder(tokens, threshold)
        for tokens, threshold in ((17, 25), (8, 10), (4, 6), (3, 4), (2, 3))
    }


def pyctcdecode(arguments: argparse.Namespace, subwords: Subwords, bonus: float) -> dict[str, Decode]:
    from pyctcdecode import build_ctcdecoder

    # Its model is over words, so each subword is given to it as a word of its own.
    names = {subwords.piece(symbol): f"w{symbol}w" for symbol in range(UNK + 1, len(subwords))}
    lines = (
        "\t".join(" ".join(names.get(word, word) for word in field.split(" ")) for field in line.split("\t"))
        for line in read_lines(arguments.arpa)
    )
    (path := arguments.out / "words.arpa").write_text("\n".join(lines) + "\n")
    labels = ["", *(f"\u2581w{symbol}w" for symbol in range(1, len(subwords)))]
    search = build_ctcdecoder(labels, str(path), alpha=arguments.arpa_weight, beta=bonus, unk_score_offset=0)

    def decoder(least: float, threshold: float) -> Decode:
        options = {"beam_width": arguments.beam, "token_min_logp": -least, "beam_prune_logp": -threshold}
        return lambda log_probs: [
            int(word.strip("w")) for word in search.decode(log_probs, **options).split() if word[0] == "w"
        ]

    return {
        f"least -{least}, threshold {threshold}": decoder(least, threshold)
        for least, threshold in ((5, 10), (4, 6), (3, 4), (2, 3))
    }


def time_all(arguments: argparse.Namespace) -> None:
    subwords = Subwords.load(arguments.data)
    frames = {split: list(np.load(arguments.out / f"{split}.npz").values()) for split in SPLITS}

    def run(decode: Decode, split: str) -> tuple[float, float]:
        decode(frames[split][0])
        start = time.perf_counter()
        found = list(map(decode, frames[split]))
        rate, references = (
            len(found) / (time.perf_counter() - start),
            read_lines(arguments.data / "text" / f"{split}.de"),
        )
        return rate, corpus_bleu(list(map(subwords.decode, found)), [list(references)]).score

    print("| Against short output | Decoder | Pruning | Sentences a second | BLEU |\n|---|---|---|---|---|")
    for peer, bonus in ((pyctcdecode, arguments.length_bonus), (flashlight, 0.0)):
        for log_probs in itertools.chain(*frames.values()):
            log_probs[:, BLANK] -= arguments.length_bonus - bonus
        for make in (ours, peer):
            decoders = make(arguments, subwords, bonus)
            trials = {name: run(decode, "valid") for name, decode in decoders.items()}
            widest = next(iter(trials.values()))[1]
            best = max((name for name in trials if trials[name][1] > widest - 0.1), key=trials.__getitem__)
            cells = "Token bonus" if bonus else "Blank penalty", make.__name__, best, *run(decoders[best], "test")
            print("| {} | {} | {} | {:,.0f} | {:.2f} |".format(*cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(required=True)
    first, second = steps.add_parser("dump"), steps.add_parser("time")
    first.add_argument("checkpoint", type=Path)
    second.add_argument("--arpa", type=Path, required=True)
    second.add_argument("--beam", type=int, default=8)
    second.add_argument("--arpa-weight", type=float, required=True)
    second.add_argument("--length-bonus", type=float, required=True)
    for step, run in ((first, dump), (second, time_all)):
        step.add_argument("--data", type=Path, required=True)
        step.add_argument("--out", type=Path, required=True)
        step.set_defaults(run=run)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
