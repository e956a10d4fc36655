"""How often each kind of system blends two right translations of the built-in grammar."""

import logging
from collections import Counter
from pathlib import Path
from random import Random
from typing import Annotated

from typer import Option

from benchmarks.harness import command, print_header, print_row
from nat_ctc.plugin.pretrained import LineTranslator, load_hub
from nat_ctc.recipes import commands, corpora, presets, quickstart
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep import grammar

SMALL = "--embed-dim 64 --ffn-dim 192 --encoder-layers 3 --decoder-layers 2"
SYSTEMS = {
    "Fertility": f"--arch nat_fertility_tiny --criterion nat_fertility {SMALL}",
    "CTC": f"{SMALL} --glancing 0",
    "CTC with glancing": SMALL,
    "CTC with a label head of 2": f"{SMALL} --glancing 0 --label-context 2",
    "CTC with a label head of 4": f"{SMALL} --glancing 0 --label-context 4",
    "Transducer": f"--arch nat_transducer_tiny --criterion nat_transducer {SMALL}",
    "Autoregressive": presets.transformer(3, 2, 64, 192, 4),
}
VERDICTS = "right", "blend", "other mistake"


def main(
    out: Annotated[Path, Option(help="The folder for the run. Give it again to resume.")],
    updates: Annotated[int, Option(min=1, help="For each system.")] = 600,
) -> None:
    """Train each kind of system on the built-in grammar, and judge its translations of ambiguous sentences."""
    logging.disable(logging.WARNING)
    data = out / "data"
    with corpora.obtain(None, out, "comparison", None, None, updates=updates) as corpus:
        corpus.prepare(data, "--vocab-size", 800)
    commands.show("nat-ctc", "align", data, log=out / "align.log")
    if not (arpa := out / "lm.arpa").exists():
        commands.show("nat-ctc", "lm", data, "--out", arpa, log=out / "lm.log")
    flags = f"{quickstart.FLAGS} --batch-size 48 --max-tokens 9000 --dropout 0 --lr 0.01 --no-placeholders"
    models = {
        name: commands.train(
            data, out / name.lower().replace(" ", "-"), f"{flags} {more}", updates, "--save-interval-updates", updates
        )
        for name, more in SYSTEMS.items()
    }
    rng, seen = Random(2), set(read_lines(data / "text" / "train.en"))
    sentences = [
        each
        for each in (grammar.sentence(rng) for _ in range(2000))
        if len(each.german) > 1 and each.english not in seen
    ][:1000]
    runs: list[tuple[str, Path, int, dict[str, str]]] = [(name, model, 1, {}) for name, model in models.items()]
    runs.insert(3, ("CTC with glancing and a 4-gram model", models["CTC with glancing"], 8, {"arpa": str(arpa)}))
    print_header("System", *map(str.capitalize, VERDICTS), "A blend")
    for name, model, beam, options in runs:
        translate = LineTranslator(load_hub([model], data, batch_size=200, **options), Subwords.load(data), beam=beam)
        found = translate([each.english for each in sentences])
        verdicts = [grammar.judge(line, each.german) for line, each in zip(found, sentences, strict=True)]
        example = min(
            (line for line, verdict in zip(found, verdicts, strict=True) if verdict == "blend"), key=len, default=""
        )
        print_row(name, *(f"{Counter(verdicts)[verdict] / len(found):.1%}" for verdict in VERDICTS), example)


app = command(main)
if __name__ == "__main__":
    app()
