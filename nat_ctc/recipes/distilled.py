"""`nat-ctc recipe`: a teacher and a CTC baseline; the baseline then becomes the student."""

from pathlib import Path

from nat_ctc.folders import digest
from nat_ctc.recipes import commands, corpora
from nat_ctc.recipes.presets import PRESETS, Stage


def run_recipe(
    name: str, out: Path, preset_name: str, mono: list[Path], source: str | None, target: str | None, scale: float
) -> None:
    """Leave out/model.pt, and test.hyp, teacher.hyp and baseline.hyp beside it."""
    if preset_name not in PRESETS:
        raise ValueError(f"There is no preset {preset_name}. Choose from {', '.join(PRESETS)}.")
    preset = PRESETS[preset_name]
    corpus = corpora.obtain(name, out, "recipe", source, target, preset=repr(preset), scale=scale, mono=digest(mono))
    data, distilled, model = out / "data", out / "distilled", out / "model.pt"

    def train(folder: Path, stage_name: str, stage: Stage, *more: commands.Word) -> Path:
        return commands.train(folder, out / stage_name, stage.flags, max(round(stage.updates * scale), 1), *more)

    corpus.prepare(data, "--vocab-size", preset.vocabulary)
    teacher_data = data if preset.teacher_vocabulary == preset.vocabulary else out / "teacher-data"
    corpus.prepare(teacher_data, "--vocab-size", preset.teacher_vocabulary)
    teacher = train(teacher_data, "teacher", preset.teacher)
    flags = f"--criterion nat_ctc {commands.GREEDY_VALIDATION} {preset.baseline.flags}"
    baseline = student = train(data, "baseline", Stage(flags, preset.baseline.updates))
    if not distilled.exists():
        more = ["--teacher-data", teacher_data, *(word for path in mono for word in ("--mono", path))]
        command = "nat-ctc", "distill", data, "--teacher", teacher, *more, "--with-references", "--out", distilled
        commands.show(*command, log=out / "distill.log")
    for stage_name, stage in (("student", preset.student), ("fine-tuning", preset.fine_tuning)):
        flags = f"{flags} {stage.flags}"
        student = train(distilled, stage_name, Stage(flags, stage.updates), "--finetune-from-model", student)
    commands.keep(student, model)
    references = data / "text" / f"test.{corpus.languages[1]}"
    for title, path, hypotheses, beam in (
        ("Teacher", teacher, "teacher.hyp", 5),
        ("CTC without distillation", baseline, "baseline.hyp", 1),
        ("Student", model, "test.hyp", 1),
    ):
        commands.generate(teacher_data if path == teacher else data, path, "test", out / hypotheses, "--beam", beam)
        command = "nat-ctc", "score", out / hypotheses, "--reference", references, "-t", corpus.languages[1]
        print(f"{title}, beam {beam}", *commands.run(*command, log=out / "score.log"), sep="\n", flush=True)
