"""Every `nat-ctc` command as a whole process, beside the imports that it cannot do without, or beside its peer."""

from enum import StrEnum
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from benchmarks.harness import ENGLISH_GERMAN, Model, command, print_header, print_machine, print_row, run_measured
from nat_ctc.recipes.commands import user_dir
from nat_ctc.runtime.stored import DEMO
from nat_ctc.text.lines import write_lines
from nat_ctc_data_prep.corpus import Pair, read_corpus, write_pairs

LANGUAGES = "-s", "en", "-t", "de"
PLUGIN = "--user-dir", user_dir(), "--task", "nat_translation"
UPDATES, VALID_PAIRS, FINE_TUNING_PAIRS, DISTILLED_PAIRS = 20, 100, 500, 100


class Table(StrEnum):
    TRANSLATE = "translate"
    DATA = "data"
    TRAINING = "training"
    FINETUNE = "finetune"


def row(name: str, program: str, *arguments: object, stdin: Path | None = None, rounds: int = 1) -> None:
    """The best of `rounds`. With more than one, compiling and a cold disk cache do not count."""
    seconds, megabytes = min(run_measured(program, *arguments, stdin=stdin) for _ in range(rounds))
    print_row(name, f"{seconds:.2f}", f"{megabytes:,.0f}" if megabytes else "")


def floor(modules: str) -> None:
    row(f"Floor: `import {modules}`", "python", "-c", f"import {modules}", rounds=2)


def sample(pairs: list[Pair], count: int) -> list[Pair]:
    """Spread evenly, since a corpus may be sorted."""
    return pairs[:: max(len(pairs) // count, 1)][:count]


def time_translate(model: Path, sources: list[str], most_lines: int, work: Path) -> None:
    files = {count: work / f"{count}.txt" for count in (1, min(1000, most_lines), most_lines)}
    for count, path in files.items():
        write_lines(path, islice(cycle(sources), count))
    translate, some = ("nat-ctc", "translate", "--model", model), min(1000, most_lines)
    floor("numpy, sentencepiece")
    row("`--help`", "nat-ctc", "--help", rounds=3)
    for count, path in files.items():
        row(f"`translate`, {count:,} line{'s' * (count > 1)}", *translate, stdin=path, rounds=5 if count == 1 else 1)
    run_measured("nat-ctc", "lm", work / "data", "--out", arpa := work / "translate.arpa")
    options: dict[str, list[object]] = {"--beam 4": ["--beam", 4], "--jsonl": ["--jsonl"], "--arpa": ["--arpa", arpa]}
    for name, flags in options.items():
        run_measured(*translate, *flags, stdin=files[1])  # compiles
        row(f"`translate {name}`, {some:,} lines", *translate, *flags, stdin=files[some])


def time_data(model: Path, pairs: int, test_pairs: int, work: Path) -> None:
    data, hypotheses, references = work / "data", work / "test.hyp", work / "test.de"
    row(f"`prepare`, {pairs:,} pairs", "nat-ctc", "prepare", *LANGUAGES, *splits(work), "--out", work / "again")
    row(f"`align`, {pairs:,} pairs", "nat-ctc", "align", data)
    row(f"`lm`, {pairs:,} pairs", "nat-ctc", "lm", data, "--out", work / "data.arpa")
    run_measured("nat-ctc", "translate", "--model", model, work / "test.en", "--out", hypotheses)
    row(f"`score`, {test_pairs:,} lines", "nat-ctc", "score", hypotheses, "--reference", references, "-t", "de")
    row("Peer: `sacrebleu -m bleu chrf`", "sacrebleu", references, "-i", hypotheses, "-m", "bleu", "chrf")


def time_training(model: Path, test_pairs: int, work: Path) -> None:
    """The checkpoint has hardly been trained. That does not change how long a CTC model takes in torch."""
    data, checkpoint, lines = work / "data", work / "run" / "checkpoint_last.pt", f"{test_pairs:,} lines"
    flags = f"""
        --arch nat_ctc_tiny --criterion nat_ctc --optimizer nat_muon --lr 0.005 --max-tokens 2400
        --max-update {UPDATES} --disable-validation --num-workers 0 --distributed-world-size 1
    """.split()
    floor("fairseq")
    row(f"`fairseq-train`, {UPDATES} updates", "fairseq-train", data, *PLUGIN, *flags, "--save-dir", checkpoint.parent)
    row("`export`", "nat-ctc", "export", checkpoint, "--data", data, "--out", work / "exported")
    row("`inspect`", "nat-ctc", "inspect", checkpoint, "A dog runs.", "--out", work / "inspect.png")
    decoding = data, *PLUGIN, "--path", checkpoint, "--beam", 1, "--max-tokens", 4000
    row(f"`fairseq-generate`, {lines}", "fairseq-generate", *decoding)
    row(
        f"`fairseq-interactive`, {lines}",
        "fairseq-interactive",
        *decoding,
        "--buffer-size",
        1000,
        stdin=work / "test.en",
    )
    row(f"`compare`, one exported model, {lines}", "nat-ctc", "compare", model, "--data", data)
    row(f"Floor: `translate`, {lines}", "nat-ctc", "translate", "--model", model, stdin=work / "test.en")


def time_distill(teacher: str, corpus: list[Pair], work: Path) -> None:
    count = write_pairs(few := work / "few", ENGLISH_GERMAN, sample(corpus, DISTILLED_PAIRS))
    places = "--train", few, "--valid", work / "valid", "--subwords-from", work / "data"
    run_measured("nat-ctc", "prepare", *LANGUAGES, *places, "--out", data := work / "few-data")
    flags = "--teacher", teacher, "--beam", 1, "--precision", "int8", "--out", work / "distilled"
    row(f"`distill`, {count:,} lines, greedy, int8", "nat-ctc", "distill", data, *flags)


def time_finetune(model: Path, corpus: list[Pair], work: Path) -> None:
    count = write_pairs(memory := work / "memory", ENGLISH_GERMAN, sample(corpus, FINE_TUNING_PAIRS))
    finetune = "nat-ctc", "finetune", "--model", model, "--train", memory, "--valid", work / "valid"
    floor("torch")
    row("Floor: `finetune --minutes 0`, one update", *finetune, "--minutes", 0, "--out", work / "one-update")
    row(f"`finetune`, {count:,} pairs", *finetune, "--out", work / "fine-tuned")


def splits(work: Path) -> list[object]:
    return [word for split in ("train", "valid", "test") for word in (f"--{split}", work / split)]


def main(
    corpus: Annotated[Path, Argument(help="English and German to train on, as nat-ctc prepare takes it.")],
    test: Annotated[Path, Option(help="Pairs to translate, which nothing was tuned on.")],
    model: Model = None,
    only: Annotated[list[Table] | None, Option(help="The table to print. May be repeated. Default: all.")] = None,
    pairs: Annotated[int, Option(min=2 * VALID_PAIRS, help="How many pairs of CORPUS to use.")] = 10_000,
    test_pairs: Annotated[int, Option(min=1, help="How many pairs of --test to score and to decode in torch.")] = 1000,
    lines: Annotated[int, Option(min=1, help="The largest input of translate. It repeats --test.")] = 100_000,
    teacher: Annotated[str | None, Option(help="A teacher, to time distill in the training table.")] = None,
) -> None:
    """Time the commands, and measure their peak memory. Their files go to the temporary folder."""
    model, held_out = model or DEMO, list(read_corpus(test, ENGLISH_GERMAN))
    train = sample(list(read_corpus(corpus, ENGLISH_GERMAN)), pairs + VALID_PAIRS)
    step = max(len(train) // VALID_PAIRS, 2)
    valid = train[::step]
    del train[::step]
    print_machine("torch", "onnxruntime", "numba")
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        pairs = write_pairs(work / "train", ENGLISH_GERMAN, train)
        write_pairs(work / "valid", ENGLISH_GERMAN, valid)
        test_pairs = write_pairs(work / "test", ENGLISH_GERMAN, sample(held_out, test_pairs))
        run_measured("nat-ctc", "prepare", *LANGUAGES, *splits(work), "--subwords-from", model, "--out", work / "data")
        for table in only or Table:
            print_header("Command", "Seconds", "Peak MB")
            match table:
                case Table.TRANSLATE:
                    time_translate(model, [source for source, _ in held_out], lines, work)
                case Table.DATA:
                    time_data(model, pairs, test_pairs, work)
                case Table.TRAINING:
                    time_training(model, test_pairs, work)
                    if teacher:
                        time_distill(teacher, train, work)
                case Table.FINETUNE:
                    time_finetune(model, train, work)


app = command(main)
if __name__ == "__main__":
    app()
