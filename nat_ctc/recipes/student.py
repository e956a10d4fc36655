"""`nat-ctc recipe --teacher`: from a given teacher and plain text to an exported student, in a given time."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nat_ctc.folders import digest
from nat_ctc.plugin.pretrained import subwords_of
from nat_ctc.progress import console, progress
from nat_ctc.publishing import resumable_folder
from nat_ctc.recipes import commands, presets
from nat_ctc.recipes.budget import time_left, train_for
from nat_ctc.runtime.translator import Translator
from nat_ctc.teachers import Teacher, checkpoints_of, files_of_teacher, load_teacher
from nat_ctc.text.lines import read_lines
from nat_ctc.text.scores import Scorer, tokenizer_for
from nat_ctc.text.sentences import sentence_ranges
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.cleaning import MOST_BYTES, choose_held_out
from nat_ctc_data_prep.corpus import Pair, files_of, read_corpus, read_pairs, write_pairs
from nat_ctc_data_prep.distill import repaired, translated
from nat_ctc_data_prep.prepare import check_languages, default_vocabulary, prepare
from nat_ctc_data_prep.repair import Repair

_TEACHERS_SHARE = 0.4  # of the time, at most
_SHARD_LINES = 1000
_PARAGRAPH = 400  # bytes


class Inputs(NamedTuple):
    """The command's flags."""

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

    def check(self) -> None:
        """Find bad input before any work."""
        check_languages(self.languages)
        for corpus in filter(None, (*self.train, self.valid, self.test)):
            if not sum(map(all, read_corpus(corpus, self.languages))):
                raise ValueError(f"{corpus} holds no pairs. Fill it, or leave it out.")
        if self.teacher and not sum(1 for _ in self.sentences()):
            raise ValueError(f"{self.mono[0]} has no line that the teacher could translate.")
        if self.teacher and any(subwords_of(path) is None for path in checkpoints_of(self.teacher)):
            raise ValueError(
                f"{self.teacher} does not hold its subwords. Translate with nat-ctc distill --teacher-data, "
                "and give that folder's text/train as --train."
            )

    def sentences(self) -> Iterator[str]:
        """The lines of `mono`. One that is too long to train on is split into sentences."""
        for line in filter(None, chain.from_iterable(map(read_lines, self.mono))):
            ranges = sentence_ranges(line, self.languages[0]) if len(line.encode()) > _PARAGRAPH else [(0, len(line))]
            yield from (part for start, end in ranges if 0 < len((part := line[start:end]).encode()) <= MOST_BYTES)

    def teacher_settings(self) -> dict[str, object]:
        weights = self.teacher and files_of_teacher(self.teacher)
        teacher = digest(weights) if weights else self.teacher
        return {"pair": [*self.languages], "teacher": teacher, "prefix": self.prefix, "mono": digest(self.mono)}

    def data_settings(self) -> dict[str, object]:
        corpora: dict[str, list] = {"train": self.train, "valid": [self.valid], "test": [self.test]}
        digests = {name: digest(self.corpus_files(*paths)) for name, paths in corpora.items()}
        return self.teacher_settings() | digests | {"real-text": digest(self.real_text)}


class _Teaching:
    """The teacher's work on the `mono` files, which is kept in `folder`. It loads only if there is more to do."""

    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self.inputs, self.shards, self.ledger = inputs, folder / "shards", folder / "seconds"
        self.shards.mkdir(parents=True, exist_ok=True)
        self.ledger.touch()
        self.total = sum(1 for _ in self.inputs.sentences())
        int8 = len(checkpoints_of(inputs.teacher or "")) < 2
        self.teacher = cache(lambda: load_teacher(inputs.teacher, None, inputs.languages, 1, inputs.prefix, int8=int8))

    @property
    def shard_seconds(self) -> list[float]:
        """The time that each shard of the training set took, in order."""
        return list(map(float, self.ledger.read_text().split()))

    def _raw(self, lines: Iterator[str]) -> Iterator[Pair]:
        return translated(lines, lambda wanted: self.teacher().translate(wanted), self.shards, _SHARD_LINES)

    def work(self, allowance: float, seconds: float) -> int:
        """Translate until the `allowance` is spent, of so many `seconds` in all. Returns how many lines are done."""
        times = self.shard_seconds
        pairs = self._raw(islice(self.inputs.sentences(), len(times) * _SHARD_LINES, None))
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
        write_pairs(prefix, inputs.languages, pairs if prefix.name == "train" else filter(all, pairs))
        _show_dropped(prefix.name, dropped)


def _show_dropped(split: str, dropped: dict[str, int]) -> None:
    for reason, count in dropped.items():
        if count:
            console.print(f"dropped from {split}, {reason}: {count:,}")


def _prepare(inputs: Inputs, teaching: _Teaching, lines: int, out: Path) -> Path:
    """The data folder with the teacher's first so many `lines`. All of a run's folders have the same subwords."""
    if (data := out / f"data-{lines}").exists():
        return data
    earlier = next(out.glob("data-*"), None)
    size = sum(len(line) for line in inputs.sentences()) * 2
    size += sum(len(side) for corpus in inputs.train for pair in read_corpus(corpus, inputs.languages) for side in pair)
    with TemporaryDirectory(dir=out) as folder:
        train, valid = inputs.train, inputs.valid
        if inputs.teacher:
            teaching.write(Path(folder, "train"), islice(inputs.sentences(), lines))
            train = [Path(folder, "train"), *train]
            if valid is None:
                held_out = sorted(choose_held_out(inputs.sentences(), teaching.total))
                teaching.write(valid := Path(folder, "valid"), iter(held_out))
        vocabulary = min(default_vocabulary(size), presets.STUDENT_VOCABULARY)
        valids, tests = ([path] if path else [] for path in (valid, inputs.test))
        subwords = Subwords.load(earlier) if earlier else None
        facts = prepare(data, inputs.languages, train, valids, tests, vocabulary, subwords=subwords)
    _show_dropped("train", facts["dropped"])
    console.print(f"{data}: {facts['pairs']['train']:,} training pairs, {facts['vocabulary']:,} pieces")
    return data


def make_student(inputs: Inputs, out: Path, seconds: float) -> None:
    """Leave the exported model in out/model, and print its scores."""
    inputs.check()
    # The teacher's work stays valid when only the other corpora change.
    with (
        resumable_folder(out, "student", inputs.data_settings(), results="data-*"),
        resumable_folder(out / "teacher", "teaching", inputs.teacher_settings(), results="shards/*"),
    ):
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
