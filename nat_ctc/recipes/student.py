"""`nat-ctc recipe --teacher`: from a given teacher and plain text to an exported student, in a given time."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nat_ctc.folders import digest
from nat_ctc.progress import console, progress
from nat_ctc.publishing import resumable_folder
from nat_ctc.recipes import commands, presets
from nat_ctc.recipes.budget import time_left, train_for
from nat_ctc.runtime.translator import Translator
from nat_ctc.teachers import Teacher, checkpoints_of, files_of_teacher, load_teacher
from nat_ctc.text.lines import read_lines
from nat_ctc.text.scores import Scorer, tokenizer_for
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.cleaning import choose_held_out
from nat_ctc_data_prep.corpus import Pair, files_of, read_corpus, read_pairs, write_pairs
from nat_ctc_data_prep.distill import repaired, translated
from nat_ctc_data_prep.prepare import default_vocabulary, prepare
from nat_ctc_data_prep.repair import Repair

_TEACHERS_SHARE = 0.4  # of the time, at most
_SHARD_LINES = 1000


class Inputs(NamedTuple):
    """The command's flags, which a run cannot change."""

    languages: Pair
    teacher: str | None
    prefix: str | None
    mono: list[Path]
    train: list[Path]
    valid: Path | None
    test: Path | None
    real_text: list[Path]

    def corpus_files(self, *corpora: Path | None) -> list[Path]:
        return [file for corpus in corpora if corpus for file in files_of(corpus, self.languages)]

    def settings(self) -> dict[str, object]:
        weights = self.teacher and files_of_teacher(self.teacher)
        corpora: dict[str, list] = {"train": self.train, "valid": [self.valid], "test": [self.test]}
        return {
            "pair": [*self.languages],
            "teacher": digest(weights) if weights else self.teacher,
            "prefix": self.prefix,
            "mono": digest(self.mono),
            "real-text": digest(self.real_text),
        } | {name: digest(self.corpus_files(*paths)) for name, paths in corpora.items()}


class _Teaching:
    """The teacher's work on the `mono` files, which is kept in `folder`. It loads only if there is more to do."""

    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self.inputs, self.shards, self.ledger = inputs, folder / "shards", folder / "seconds"
        self.shards.mkdir(parents=True, exist_ok=True)
        self.ledger.touch()
        self.total = sum(1 for _ in self.lines())
        if inputs.teacher and not self.total:
            raise ValueError(f"{inputs.mono[0]} is empty, so the teacher has nothing to translate.")
        int8 = len(checkpoints_of(inputs.teacher or "")) < 2
        self.teacher = cache(lambda: load_teacher(inputs.teacher, None, inputs.languages, 1, inputs.prefix, int8=int8))

    def lines(self) -> Iterator[str]:
        return filter(None, chain.from_iterable(map(read_lines, self.inputs.mono)))

    @property
    def shard_seconds(self) -> list[float]:
        """The time that each shard of the training set took, in order."""
        return list(map(float, self.ledger.read_text().split()))

    def _raw(self, lines: Iterator[str]) -> Iterator[Pair]:
        return translated(lines, lambda wanted: self.teacher().translate(wanted), self.shards, _SHARD_LINES)

    def work(self, allowance: float, seconds: float) -> int:
        """Translate until the `allowance` is spent, of so many `seconds` in all. Returns how many lines are done."""
        times = self.shard_seconds
        pairs = self._raw(islice(self.lines(), len(times) * _SHARD_LINES, None))
        with progress(max(self.total, 1), "lines") as update:
            while len(times) * _SHARD_LINES < self.total and (not times or sum(times) < allowance):
                self.teacher()
                start = time.monotonic()
                done = len(times) * _SHARD_LINES + len(list(islice(pairs, _SHARD_LINES)))
                times.append(time.monotonic() - start)
                with self.ledger.open("a") as ledger:
                    print(times[-1], file=ledger)
                update(done, f" by the teacher, {time_left(seconds - sum(times))} in all")
        return min(len(times) * _SHARD_LINES, self.total)

    def write(self, prefix: Path, lines: Iterator[str]) -> None:
        """Write the `lines` with their translations."""
        inputs, pairs, dropped = self.inputs, self._raw(lines), dict[str, int]()
        teacher: Teacher = self.teacher()

        def real_text() -> Iterator[str]:
            yield from (target for corpus in inputs.train for _, target in read_corpus(corpus, inputs.languages))
            yield from chain.from_iterable(map(read_lines, inputs.real_text))

        if teacher.can_write is not None:
            pairs = repaired(pairs, Repair(teacher.can_write, real_text), dropped)
        kept = write_pairs(prefix, inputs.languages, filter(all, pairs))
        for reason, count in dropped.items():
            remedy = "" if inputs.train or inputs.real_text else " Give --real-text to restore more."
            console.print(f"{prefix.name}: {kept:,} pairs; dropped, {reason}: {count:,}.{remedy * bool(count)}")


def _prepare(inputs: Inputs, teaching: _Teaching, lines: int, out: Path) -> Path:
    """The data folder with the teacher's first so many `lines`. All of a run's folders have the same subwords."""
    if (data := out / f"data-{lines}").exists():
        return data
    earlier = next(out.glob("data-*"), None)
    size = sum(len(line) for line in teaching.lines()) * 2
    size += sum(len(side) for corpus in inputs.train for pair in read_corpus(corpus, inputs.languages) for side in pair)
    with TemporaryDirectory(dir=out) as folder:
        train, valid = inputs.train, inputs.valid
        if inputs.teacher:
            teaching.write(Path(folder, "train"), islice(teaching.lines(), lines))
            train = [Path(folder, "train"), *train]
            if valid is None:
                held_out = sorted(choose_held_out(teaching.lines(), teaching.total))
                teaching.write(valid := Path(folder, "valid"), iter(held_out))
        vocabulary = min(default_vocabulary(size), presets.STUDENT_VOCABULARY)
        valids, tests = ([path] if path else [] for path in (valid, inputs.test))
        subwords = Subwords.load(earlier) if earlier else None
        facts = prepare(data, inputs.languages, train, valids, tests, vocabulary, subwords=subwords)
    console.print(f"{data}: {facts['pairs']['train']:,} training pairs, {facts['vocabulary']:,} pieces")
    return data


def make_student(inputs: Inputs, out: Path, seconds: float) -> None:
    """Leave the exported model in out/model, and print its scores."""
    with resumable_folder(out, "student", inputs.settings(), results="*/*/*"):
        for corpus in filter(None, (*inputs.train, inputs.valid, inputs.test)):  # find a bad file before any work
            sum(1 for _ in read_corpus(corpus, inputs.languages))
        teaching = _Teaching(inputs, out / "teacher")
        data = _prepare(inputs, teaching, teaching.work(seconds * _TEACHERS_SHARE, seconds), out)
        taught = min(sum(teaching.shard_seconds), seconds * _TEACHERS_SHARE)
        _, checkpoint = commands.tuned(data, train_for(seconds - taught, data, out / "training", presets.STUDENT))
        commands.show("nat-ctc", "export", checkpoint, "--data", data, "--out", out / "model", log=out / "export.log")
        translator, scorer = Translator(out / "model"), Scorer(tokenizer_for(inputs.languages[1]))
        against = ", against the teacher" * bool(inputs.teacher and not inputs.valid)
        for split, remark in [("valid", against), ("test", "")][: 1 + bool(inputs.test)]:
            sources, references = zip(*read_pairs(data / "text" / split, inputs.languages), strict=True)
            print(f"{split}{remark}: {scorer(translator.translate(sources), references)}")
        print(f"The student is {out / 'model'}, from {checkpoint}.")
