"""`nat-ctc recipe CORPUS`: train a teacher and a CTC baseline, then distil a student that starts from the baseline."""

from pathlib import Path
from typing import NamedTuple

from nat_ctc.folders import digest
from nat_ctc.recipes import commands, corpora
from nat_ctc.recipes.commands import Word
from nat_ctc.recipes.presets import PRESETS, SECOND_ROUNDS, Stage
from nat_ctc.text.scores import Scores


class Trained(NamedTuple):
    """A checkpoint and its training flags, which later stages inherit."""

    path: Path
    flags: str


class Drafts(NamedTuple):
    """A model with a tuned language model: its flags for `nat-ctc distill`, and its validation scores."""

    flags: list[Word]
    scores: Scores


class _Run(NamedTuple):
    """The steps of a recipe. Each is skipped if its output exists."""

    out: Path
    teacher_data: Path
    mono: list[Path]
    scale: float

    @property
    def data(self) -> Path:
        return self.out / "data"

    def train(self, name: str, data: Path, stage: Stage, start: Trained | None = None) -> Trained:
        flags, updates = f"{start.flags if start else ''} {stage.flags}", max(round(stage.updates * self.scale), 1)
        more = ("--finetune-from-model", start.path) if start else ()
        return Trained(commands.train(data, self.out / name, flags, updates, *more), flags)

    def make(self, name: str, command: str, *flags: Word) -> Path:
        if not (path := self.out / name).exists():
            commands.show("nat-ctc", command, *flags, "--out", path, log=self.out / f"{command}.log")
        return path

    def distill(self, name: str, *flags: Word) -> Path:
        mono = (word for path in self.mono for word in ("--mono", path))
        return self.make(name, "distill", self.data, *flags, *mono, "--with-references")

    def drafts(self, name: str, model: Trained) -> Drafts:
        arpa = self.make("lm.arpa", "lm", self.data)
        exported = self.make(name, "export", model.path, "--data", self.data, "--no-shortlist")
        scores, flags = commands.tune(self.data, model.path, self.out / f"{name}.tune.log", "--arpa", arpa)
        return Drafts(["--drafts", exported, "--arpa", arpa, *flags], scores)


def run_recipe(
    name: str, out: Path, preset_name: str, mono: list[Path], source: str | None, target: str | None, scale: float
) -> None:
    """Write model.pt, baseline.pt, test.hyp, teacher.hyp and baseline.hyp in `out`."""
    if preset_name not in PRESETS:
        raise ValueError(f"There is no preset {preset_name}. Choose from {', '.join(PRESETS)}.")
    preset = PRESETS[preset_name]
    settings = {"preset": repr(preset), "scale": scale, "mono": digest(mono)}
    with corpora.obtain(name, out, "recipe", source, target, **settings) as corpus:
        _run_stages(corpus, out, preset_name, mono, scale)


def _run_stages(corpus: corpora.Corpus, out: Path, preset_name: str, mono: list[Path], scale: float) -> None:
    preset = PRESETS[preset_name]
    run = _Run(out, out / ("data" if preset.teacher_vocabulary == preset.vocabulary else "teacher-data"), mono, scale)
    corpus.prepare(run.data, "--vocab-size", preset.vocabulary)
    corpus.prepare(run.teacher_data, "--vocab-size", preset.teacher_vocabulary)
    teacher = run.train("teacher", run.teacher_data, preset.teacher)
    flags = f"--criterion nat_ctc {commands.GREEDY_VALIDATION} {preset.baseline.flags}"
    baseline = run.train("baseline", run.data, preset.baseline._replace(flags=flags))
    matched = run.train("baseline-fine-tuning", run.data, preset.fine_tuning, baseline)
    commands.keep_best(run.data, [baseline.path, matched.path], out / "baseline.pt")
    teacher_flags = "--teacher", teacher.path, "--teacher-data", run.teacher_data
    second_round = SECOND_ROUNDS.get(preset_name)
    if second_round and (drafts := run.drafts("drafts", matched)).scores.improves_on(
        commands.validation_scores(teacher.path)
    ):
        start = matched._replace(flags=baseline.flags)
        student = run.train("student", run.distill("distilled", *drafts.flags), preset.student, start)
        distilled = run.distill("distilled-2", *teacher_flags, *run.drafts("drafts-2", student).flags)
        student = run.train("student-2", distilled, second_round.student, student)
        last = run.train("fine-tuning", run.data, second_round.fine_tuning, student._replace(flags=matched.flags))
    else:
        distilled = run.distill("distilled", *teacher_flags)
        student = run.train("student", distilled, preset.student, baseline)
        last = run.train("fine-tuning", distilled, preset.fine_tuning, student)
    commands.keep_best(run.data, [student.path, last.path], out / "model.pt")
    references = run.data / "text" / f"test.{corpus.languages[1]}"
    for title, data, path, hypotheses, beam in (
        ("Teacher", run.teacher_data, teacher.path, "teacher.hyp", 5),
        ("CTC without distillation", run.data, out / "baseline.pt", "baseline.hyp", 1),
        ("Student", run.data, out / "model.pt", "test.hyp", 1),
    ):
        commands.generate(data, path, "test", out / hypotheses, "--beam", beam)
        command = "nat-ctc", "score", out / hypotheses, "--reference", references, "-t", corpus.languages[1]
        print(f"{title}, beam {beam}", *commands.run(*command, log=out / "score.log"), sep="\n", flush=True)
