"""`nat-ctc recipe --teacher`: distil a student from a given teacher and monolingual text, in a time budget."""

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
from nat_ctc_data_prep.cleaning import MAX_BYTES, choose_held_out
from nat_ctc_data_prep.corpus import Pair, files_of, read_corpus, read_pairs, write_pairs
from nat_ctc_data_prep.distill import repaired, translated
from nat_ctc_data_prep.prepare import check_languages, default_vocabulary, prepare
from nat_ctc_data_prep.repair import Repair

_TEACHER_TIME_SHARE = 0.4  # the teacher gets at most this share of the time budget
_SHARD_LINES = 1000
_PARAGRAPH_BYTES = 400  # longer lines are split into sentences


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
            is_paragraph = len(line.encode()) > _PARAGRAPH_BYTES
            ranges = sentence_ranges(line, self.languages[0]) if is_paragraph else [(0, len(line))]
            yield from (part for start, end in ranges if 0 < len((part := line[start:end]).encode()) <= MAX_BYTES)

    def teacher_settings(self) -> dict[str, object]:
        weights = self.teacher and files_of_teacher(self.teacher)
        teacher = digest(weights) if weights else self.teacher
        return {"pair": [*self.languages], "teacher": teacher, "prefix": self.prefix, "mono": digest(self.mono)}

    def data_settings(self) -> dict[str, object]:
        corpora: dict[str, list] = {"train": self.train, "valid": [self.valid], "test": [self.test]}
        digests = {name: digest(self.corpus_files(*paths)) for name, paths in corpora.items()}
        return self.teacher_settings() | digests | {"real-text": digest(self.real_text)}


class _TeacherOutput:
    """The teacher's translations of the `mono` files, cached in `folder`. The teacher is loaded on first use."""

    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self.inputs, self.shards, self.timing_file = inputs, folder / "shards", folder / "seconds"
        self.shards.mkdir(parents=True, exist_ok=True)
        self.timing_file.touch()
        self.total = sum(1 for _ in self.inputs.sentences())
        # Without VNNI, int8 sums can saturate. That costs T5 nothing, but it hurts a briefly trained checkpoint.
        int8 = not checkpoints_of(inputs.teacher or "")
        self.teacher = cache(lambda: load_teacher(inputs.teacher, None, inputs.languages, 1, inputs.prefix, int8=int8))

    @property
    def shard_seconds(self) -> list[float]:
        """The time that each shard of the training set took, in order."""
        return list(map(float, self.timing_file.read_text().split()))

    def _raw_translations(self, lines: Iterator[str]) -> Iterator[Pair]:
        return translated(lines, lambda wanted: self.teacher().translate(wanted), self.shards, _SHARD_LINES)

    def translate_within(self, time_limit: float, seconds: float) -> int:
        """Translate shards until `time_limit` seconds are used up. Returns the number of lines that are translated.

        Time from earlier runs counts. `seconds` is the whole recipe's budget, for the progress bar.
        """
        times = self.shard_seconds
        pairs = self._raw_translations(islice(self.inputs.sentences(), len(times) * _SHARD_LINES, None))
        with progress(max(self.total, 1), "lines") as update:
            while len(times) * _SHARD_LINES < self.total and (not times or sum(times) < time_limit):
                self.teacher()
                start = time.monotonic()
                done = len(times) * _SHARD_LINES + len(list(islice(pairs, _SHARD_LINES)))
                times.append(time.monotonic() - start)
                with self.timing_file.open("a") as timing_file:
                    print(times[-1], file=timing_file)
                update(done, f" by the teacher, {time_left(seconds - sum(times))} in all")
        return min(len(times) * _SHARD_LINES, self.total)

    def write(self, prefix: Path, lines: Iterator[str]) -> None:
        """Write the `lines` with their translations."""
        inputs, pairs, dropped = self.inputs, self._raw_translations(lines), dict[str, int]()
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


def _prepare(inputs: Inputs, teacher_output: _TeacherOutput, lines: int, out: Path) -> Path:
    """Prepare a data folder from the teacher's first `lines` translations.

    All folders of a run share their subwords.
    """
    if (data := out / f"data-{lines}").exists():
        return data
    earlier = next(out.glob("data-*"), None)
    size = sum(len(line) for line in inputs.sentences()) * 2
    size += sum(len(side) for corpus in inputs.train for pair in read_corpus(corpus, inputs.languages) for side in pair)
    with TemporaryDirectory(dir=out) as folder:
        train, valid = inputs.train, inputs.valid
        if inputs.teacher:
            teacher_output.write(Path(folder, "train"), islice(inputs.sentences(), lines))
            train = [Path(folder, "train"), *train]
            if valid is None:
                held_out = sorted(choose_held_out(inputs.sentences(), teacher_output.total))
                teacher_output.write(valid := Path(folder, "valid"), iter(held_out))
        vocabulary = min(default_vocabulary(size), presets.STUDENT_VOCABULARY)
        valids, tests = ([path] if path else [] for path in (valid, inputs.test))
        subwords = Subwords.load(earlier) if earlier else None
        manifest = prepare(data, inputs.languages, train, valids, tests, vocabulary, subwords=subwords)
    _show_dropped("train", manifest["dropped"])
    console.print(f"{data}: {manifest['pairs']['train']:,} training pairs, {manifest['vocabulary']:,} pieces")
    return data


def make_student(inputs: Inputs, out: Path, seconds: float) -> None:
    """Train the student, export it to out/model, and print its scores."""
    inputs.check()
    # Two sets of settings, so that the teacher's translations stay valid when only the other corpora change.
    with (
        resumable_folder(out, "student", inputs.data_settings(), results="data-*"),
        resumable_folder(out / "teacher", "teaching", inputs.teacher_settings(), results="shards/*"),
    ):
        teacher_output = _TeacherOutput(inputs, out / "teacher")
        data = _prepare(
            inputs, teacher_output, teacher_output.translate_within(seconds * _TEACHER_TIME_SHARE, seconds), out
        )
        teacher_seconds = min(sum(teacher_output.shard_seconds), seconds * _TEACHER_TIME_SHARE)
        _, checkpoint = commands.tuned(
            data, train_for(seconds - teacher_seconds, data, out / "training", presets.STUDENT)
        )
        commands.show("nat-ctc", "export", checkpoint, "--data", data, "--out", out / "model", log=out / "export.log")
        translator, scorer = Translator(out / "model"), Scorer(tokenizer_for(inputs.languages[1]))
        valid_note = ", against the teacher" if inputs.teacher and not inputs.valid else ""
        splits = [("valid", valid_note), ("test", "")] if inputs.test else [("valid", valid_note)]
        for split, note in splits:
            sources, references = zip(*read_pairs(data / "text" / split, inputs.languages), strict=True)
            print(f"{split}{note}: {scorer(translator.translate(sources), references)}")
        print(f"The student is {out / 'model'}, from {checkpoint}.")
