"""Train each method for the same number of updates, and print one table. Run it again to resume.

Every run has the synthetic quickstart's flags, sees batches of the same sentences (CR-CTC: half as
many, twice), and is decoded greedily, with the blank penalty that suits it on the validation set.
p is sacreBLEU's paired bootstrap against the first row.
"""

import argparse
import logging
import os
import re
from pathlib import Path

from sacrebleu import BLEU
from sacrebleu.significance import PairedTest
from timing import print_row

from nat_ctc.folders import MANIFEST, digest, read_manifest
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.publishing import resumable_folder
from nat_ctc.recipes import commands, presets, quickstart
from nat_ctc.text.lines import read_lines
from nat_ctc.text.scores import repeated_words, tokenizer_for
from nat_ctc_data_prep.corpus import read_pairs

BLANK_PENALTIES = (0, 0.5, 1, 1.5)
PLAIN = "Plain CTC"
STUDIES = {
    "regularisers": {
        PLAIN: "",
        "EnCTC": "--entropy-weight 0.2",
        "EsCTC": "--spacing 1.5",
        "EnEsCTC": "--entropy-weight 0.2 --spacing 1.5",
        "Label prior": "--label-prior 0.3",
        "CR-CTC": "--consistency-weight 0.2",
    },
    "methods": {
        PLAIN: "",
        "Deep encoder": "--encoder-layers 6 --decoder-layers 0",
        "Cross-attention, no positions": "--cross-attention --no-frame-positions",
        "Cross-attention and positions": "--cross-attention",
        "Intermediate CTC": "--intermediate-layers 1",
        "Self-conditioning": "--self-conditioning --max-tokens 4800",
        "Glancing": "--glancing 0.5",
        "Distillation": "",
        "N-gram matching": "",
    },
}
FINE_TUNING = f"{presets.NGRAM_MATCHING} --lr 0.001"


def train(name: str, flags: str, arguments: argparse.Namespace, folder: Path) -> Path:
    """Train, and add the processor time that it takes to folder/seconds."""
    data, updates = arguments.distilled if name == "Distillation" else arguments.data, arguments.updates
    flags, start = f"{quickstart.FLAGS} --glancing 0 {flags}", os.times()
    tuning = updates // 10 if name == "N-gram matching" else 0
    try:
        model = commands.train(data, folder, flags, updates - tuning)
        if tuning:
            return commands.train(
                data, folder / "tuned", f"{flags} {FINE_TUNING}", tuning, "--finetune-from-model", model
            )
        return model
    finally:
        with (folder / "seconds").open("a") as record:
            print(sum(os.times()[2:4]) - sum(start[2:4]), file=record)


def translate(model: Path, data: Path, split: str, bleu: BLEU) -> tuple[float, list[str]]:
    """The blank penalty that is best on the validation set, and the split's translations with it."""
    hubs = {penalty: load_hub([model], data, blank_penalty=penalty, max_tokens=4000) for penalty in BLANK_PENALTIES}
    languages = hubs[0].task.cfg.source_lang, hubs[0].task.cfg.target_lang
    sources, references = zip(*read_pairs(data / "text" / "valid", languages), strict=True)
    best = max(hubs, key=lambda penalty: bleu.corpus_score(hubs[penalty].translate(sources, 1), [references]).score)
    return best, hubs[best].translate(list(read_lines(data / "text" / f"{split}.{languages[0]}")), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--distilled", type=Path, help="a folder from nat-ctc distill; without it, that row is left out"
    )
    parser.add_argument("--updates", type=int, default=600)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    language, split = read_manifest(arguments.data, "data")["target"], arguments.split
    settings = {"data": digest([arguments.data / MANIFEST]), "updates": arguments.updates}
    with resumable_folder(arguments.out, "comparison", settings, results="*/*.pt"):
        compare(arguments, language, split)


def compare(arguments: argparse.Namespace, language: str, split: str) -> None:
    references = [list(read_lines(arguments.data / "text" / f"{split}.{language}"))]
    bleu, systems, rows = BLEU(tokenize=tokenizer_for(language), references=references), [], []
    for name, flags in STUDIES[arguments.study].items():
        if name == "Distillation" and not arguments.distilled:
            continue
        folder = arguments.out / re.sub(r"\W+", "-", name.lower())
        model = train(name, flags, arguments, folder)
        penalty, lines = translate(model, arguments.data, split, bleu)
        log = model.with_name("log").read_text("utf-8")
        parameters = re.findall(r"shared model params: (\S+)", log)[-1]
        minutes = sum(map(float, (folder / "seconds").read_text().split())) / 60
        entropy, blanks = (
            float(re.findall(rf'"valid_{key}": "(\S+)"', log)[-1]) for key in ("path_entropy", "blank_share")
        )
        systems.append((name, lines))
        rows.append(
            [
                name,
                parameters,
                f"{minutes:.1f}",
                f"{entropy:.2f}",
                f"{blanks:.0%}",
                penalty,
                f"{repeated_words(lines):.2f}%",
            ]
        )
    signatures, results = PairedTest(systems, {"BLEU": bleu}, references=None, test_type="bs")()
    titles = "Parameters", "Core-minutes", "Path entropy", "Blank share", "Blank penalty", "Repeated words", "BLEU", "p"
    print_row("Method", *titles, header=True)
    for row, result in zip(rows, results["BLEU"], strict=True):
        print_row(
            *row, f"{result.score:.1f} ± {result.ci:.1f}", "" if result.p_value is None else f"{result.p_value:.3f}"
        )
    print(f"\n{signatures['BLEU']}")


if __name__ == "__main__":
    main()
