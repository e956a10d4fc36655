"""Train each method for the same number of updates, and print one table. Run it again to resume.

Every run has the quickstart's settings, sees batches of the same sentences (CR-CTC: half as many,
twice), and is decoded greedily. p is sacreBLEU's paired bootstrap against the first row.
"""

import argparse
import re
from pathlib import Path

from sacrebleu import BLEU
from sacrebleu.significance import PairedTest
from timing import print_row

from nat_ctc.folders import MANIFEST, claim_folder, digest, read_manifest
from nat_ctc.recipes import commands, quickstart
from nat_ctc.text.lines import read_lines
from nat_ctc.text.scores import repeated_words, tokenizer_for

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
FINE_TUNING = "--ngram-weight 1 --blank-penalty 0 --lr 0.001"


def train(name: str, flags: str, arguments: argparse.Namespace, folder: Path) -> tuple[Path, str]:
    """The checkpoint, and the log of all its training."""
    data, updates = arguments.distilled if name == "Distillation" else arguments.data, arguments.updates
    flags = f"{quickstart.FLAGS} --glancing 0 {flags}"
    stages = [(folder, flags, updates, [])]
    if name == "N-gram matching":  # the last tenth of the updates
        start = ["--finetune-from-model", folder / "checkpoint_best.pt"]
        stages = [(folder, flags, updates - updates // 10, []), (folder / "tuned", f"{flags} {FINE_TUNING}", updates // 10, start)]
    models = [commands.train(data, place, options, count, *more) for place, options, count, more in stages]
    return models[-1], "".join((model.parent / "log").read_text() for model in models)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--distilled", type=Path, help="a folder from nat-ctc distill; without it, that row is left out")
    parser.add_argument("--updates", type=int, default=600)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    language, split = read_manifest(arguments.data, "data")["target"], arguments.split
    claim_folder(arguments.out, "comparison", {"data": digest([arguments.data / MANIFEST]), "updates": arguments.updates})
    systems, logs = [], []
    for name, flags in STUDIES[arguments.study].items():
        if name != "Distillation" or arguments.distilled:
            model, log = train(name, flags, arguments, arguments.out / re.sub(r"\W+", "-", name.lower()))
            if not (hypotheses := model.with_name(f"{split}.hyp")).exists():
                commands.generate(arguments.data, model, split, hypotheses, "--beam", 1)
            systems.append((name, list(read_lines(hypotheses))))
            logs.append(log)
    references = [list(read_lines(arguments.data / "text" / f"{split}.{language}"))]
    metrics = {"BLEU": BLEU(tokenize=tokenizer_for(language), references=references)}
    signatures, results = PairedTest(systems, metrics, references=None, test_type="bs")()
    titles = "Parameters", "Minutes", "Path entropy", "Blank share", "Repeated words", "BLEU", "p"
    print_row("Method", *titles, header=True)
    for (name, lines), log, result in zip(systems, logs, results["BLEU"], strict=True):
        parameters = re.findall(r"shared model params: (\S+)", log)[-1]
        minutes = sum(map(float, re.findall(r'"train_train_wall": "([\d.]+)"', log))) / 60
        entropy, blanks = (float(re.findall(rf'"valid_{key}": "(\S+)"', log)[-1]) for key in ("path_entropy", "blank_share"))
        chance = "" if result.p_value is None else f"{result.p_value:.3f}"
        measures = f"{entropy:.2f}", f"{blanks:.0%}", f"{repeated_words(lines):.2f}%", f"{result.score:.1f} ± {result.ci:.1f}"
        print_row(name, parameters, f"{minutes:.1f}", *measures, chance)
    print(f"\n{signatures['BLEU']}")


if __name__ == "__main__":
    main()
