"""Every kind of system on one data folder, each trained on equally many batches. Run it again to resume.

Decoding settings are chosen on the validation set. Times are of torch, text to text, without start-up.
p is sacreBLEU's paired bootstrap against the fertility model.
"""

import argparse
import json
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from fairseq.checkpoint_utils import load_model_ensemble_and_task
from fairseq.hub_utils import GeneratorHubInterface
from sacrebleu import BLEU
from sacrebleu.significance import PairedTest
from timing import machine, print_row

from nat_ctc.folders import ALIGNMENTS, MANIFEST, digest, read_manifest
from nat_ctc.plugin.pretrained import LineTranslator, load_hub
from nat_ctc.publishing import resumable_folder
from nat_ctc.recipes import commands, presets, quickstart
from nat_ctc.recipes.tuning import tune_fusion
from nat_ctc.text.scores import repeated_words, tokenizer_for
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.corpus import read_pairs

COMMON = f"{quickstart.FLAGS} --batch-size 80 --max-tokens 20000 --dropout 0"
FERTILITY = "--arch nat_fertility_tiny --criterion nat_fertility"
RULES = [{"fertility_rule": rule} for rule in ("argmax", "mean")]
PENALTIES = [{"blank_penalty": penalty} for penalty in (0, 1)]
BASELINE, ALONE = "Fertility", 50


class System(NamedTuple):
    """`choices` are settings of the model or the task, and `generation` flags of the generator."""

    name: str
    checkpoint: Path
    generation: dict[str, Any]
    choices: list[dict[str, Any]]


def systems(data: Path, teacher: Path, out: Path, updates: int) -> Iterator[System]:
    def train(name: str, flags: str, count: int = updates, *more: commands.Word) -> Path:
        return commands.train(data, out / name, f"{COMMON} {flags}", count, *more, "--save-interval-updates", count)

    if not (data / ALIGNMENTS).exists():
        commands.show("nat-ctc", "align", data, log=out / "align.log")
    if not (arpa := out / "lm.arpa").exists():
        commands.show("nat-ctc", "lm", data, "--out", arpa, log=out / "lm.log")
    greedy, start = {"beam": 1}, ("--encoder-from", teacher)
    fertility = train("fertility", FERTILITY, updates, *start)
    yield System(BASELINE, fertility, greedy, RULES)
    yield System("Fertility, encoder from scratch", train("scratch", FERTILITY), greedy, RULES)
    yield System("Uniform copying", train("uniform", f"{FERTILITY} --uniform-copying", updates, *start), greedy, RULES)
    tuned = train(
        "tuned", f"{FERTILITY} --lr 0.0005", updates // 10, "--teacher", teacher, "--finetune-from-model", fertility
    )
    yield System("Fertility, fine-tuned", tuned, greedy, RULES)
    rescoring = {"rescore_with": str(teacher)}
    yield System(
        "and 10 samples, rescored", tuned, {"beam": 10}, [rescoring | {"rescore_weight": 1.0, "fertility_rule": "mean"}]
    )
    yield System(
        "Fertility with CTC", train("fertility-ctc", "--arch nat_fertility_tiny", updates, *start), greedy, RULES
    )
    yield System(
        "fairseq's NAT", fairseq_nat(data, out / "fairseq-nat", updates), greedy | {"iter_decode_max_iter": 0}, [{}]
    )
    ctc = train("ctc", presets.DEEP_ENCODER)
    yield System("CTC", ctc, greedy, PENALTIES)
    if not (weights := out / "lm.json").exists():
        weights.write_text(
            json.dumps(dict(zip(("arpa_weight", "length_bonus"), tune_fusion(ctc, data, arpa, 8)[0], strict=True)))
        )
    yield System("CTC with a 4-gram model", ctc, {"beam": 8}, [{"arpa": str(arpa)} | json.loads(weights.read_text())])
    yield System("CTC, rescored", ctc, {"beam": 8}, [rescoring])
    transducer = train("transducer", f"--arch nat_transducer_tiny --criterion nat_transducer {presets.DEEP_ENCODER}")
    yield from (System("Transducer", transducer, {"beam": beam}, PENALTIES if beam == 1 else [{}]) for beam in (1, 4))
    yield System("Teacher, trained for longer", teacher, greedy, [{}])


def fairseq_nat(data: Path, folder: Path, updates: int) -> Path:
    """With the fertility model's width and depths, and fairseq's recommended flags."""
    sizes = (
        presets.transformer(4, 2, 128, 384, 4)
        .partition("--criterion")[0]
        .replace("transformer", "nonautoregressive_transformer")
    )
    flags = f"""
        {sizes} --task translation_lev_muon --criterion nat_loss --noise full_mask --label-smoothing 0.1 --dropout 0
        --src-embedding-copy --pred-length-offset --length-loss-factor 0.1
        --batch-size 80 --required-batch-size-multiple 1
        --optimizer nat_muon --lr 0.007 --clip-norm 1 --lr-scheduler polynomial_decay --warmup-updates {updates // 20}
        --max-update {updates} --total-num-update {updates} --disable-validation --no-epoch-checkpoints --num-workers 0
    """
    if not (checkpoint := folder / "checkpoint_last.pt").with_name("finished").exists():
        places = "--user-dir", Path(__file__).with_name("fairseq_nat"), "--save-dir", folder
        list(commands.run("fairseq-train", data, *flags.split(), *places, log=folder.with_suffix(".log")))
        checkpoint.with_name("finished").touch()
    return checkpoint


class Unpadded(LineTranslator):
    """fairseq's NAT copies a source's padding along with its tokens, so it is given batches of one length."""

    def __call__(self, lines: list[str]) -> list[str]:
        lengths, found = dict(zip(lines, map(len, self.subwords.encode(lines)), strict=True)), {}
        for length in set(lengths.values()):
            group = [line for line in lengths if lengths[line] == length]
            found.update(zip(group, super().__call__(group), strict=True))
        return [found[line] for line in lines]


def translator(system: System, data: Path, choice: dict[str, Any]) -> LineTranslator:
    overrides = {"max_tokens": 4000, "batch_size": None, "required_batch_size_multiple": 1}
    if "iter_decode_max_iter" in system.generation:
        import fairseq_nat  # noqa: F401  (it registers the task)

        models, cfg, task = load_model_ensemble_and_task([str(system.checkpoint)], overrides | {"data": str(data)})
        return Unpadded(GeneratorHubInterface(cfg, task, models), Subwords.load(data), **system.generation)
    hub = load_hub([system.checkpoint], data, **overrides, **choice)
    return LineTranslator(hub, Subwords.load(data), **system.generation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--teacher", type=Path, required=True, help="a stock Transformer with the data's vocabulary")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--updates", type=int, default=600)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    data, out, manifest = arguments.data, arguments.out, read_manifest(arguments.data, "data")
    settings = {"data": digest([data / MANIFEST]), "updates": arguments.updates}
    with resumable_folder(out, "comparison", settings, results="*/*.pt"):
        compare(arguments, manifest)


def compare(arguments: argparse.Namespace, manifest: dict) -> None:
    data, out = arguments.data, arguments.out
    languages = manifest["source"], manifest["target"]
    valid, test = (
        [*map(list, zip(*read_pairs(data / "text" / split, languages), strict=True))] for split in ("valid", "test")
    )
    judge, bleu = (BLEU(tokenize=tokenizer_for(languages[1]), references=[lines]) for _, lines in (valid, test))
    outputs, rows = [], []
    for system in list(systems(data, arguments.teacher, out, arguments.updates)):
        choice = system.choices[0]
        if len(system.choices) > 1:
            choice = max(
                system.choices,
                key=lambda each: judge.corpus_score(translator(system, data, each)(valid[0]), None).score,
            )
        translate = translator(system, data, choice)
        translate(valid[0][:20])
        times = [time.perf_counter()]
        outputs.append((f"{len(rows)}", translate(test[0])))
        times.append(time.perf_counter())
        for line in test[0][:: max(len(test[0]) // ALONE, 1)][:ALONE]:
            translate([line])
        speeds = (
            f"{len(test[0]) / (times[1] - times[0]):,.0f}",
            f"{1000 * (time.perf_counter() - times[1]) / ALONE:.1f}",
        )
        size = sum(map(torch.numel, translate.hub.parameters()))
        shown = ", ".join(
            f"{key.split('_')[-1]} {value}" for key, value in choice.items() if key not in ("arpa", "rescore_with")
        )
        rows.append(
            [
                system.name,
                f"{size / 1e6:.2f}M",
                system.generation["beam"],
                shown,
                f"{repeated_words(outputs[-1][1]):.2f}%",
                *speeds,
            ]
        )
    signatures, results = PairedTest(outputs, {"BLEU": bleu}, references=None, test_type="bs")()
    print(machine(torch.device("cpu")))
    print_row(
        "System",
        "Parameters",
        "Beam",
        "Settings",
        "Repeated words",
        "Sentences a second",
        "ms, alone",
        "BLEU",
        "p",
        header=True,
    )
    for row, result in zip(rows, results["BLEU"], strict=True):
        print_row(
            *row, f"{result.score:.1f} ± {result.ci:.1f}", "" if result.p_value is None else f"{result.p_value:.3f}"
        )
    print(f"\n{signatures['BLEU']}")


if __name__ == "__main__":
    main()
