"""`nat-ctc recipe`: a teacher, its translations, a student, and n-gram fine-tuning."""

from pathlib import Path

from nat_ctc.folders import digest
from nat_ctc.recipes import commands, corpora
from nat_ctc.recipes.presets import PRESETS, Stage


def run_recipe(
    name: str, out: Path, preset_name: str, mono: list[Path], source: str | None, target: str | None, scale: float
) -> None:
    """Leave out/model.pt, out/test.hyp and the teacher's out/teacher.hyp. Running it again resumes."""
    if preset_name not in PRESETS:
        raise ValueError(f"There is no preset {preset_name}. Choose from {', '.join(PRESETS)}.")
    preset = PRESETS[preset_name]
    corpus = corpora.obtain(name, out, "recipe", source, target, preset=preset_name, scale=scale, mono=digest(mono))
    data, distilled, model = out / "data", out / "distilled", out / "model.pt"

    def train(folder: Path, stage_name: str, stage: Stage, before: str = "", *more: commands.Word) -> Path:
        updates = max(round(stage.updates * scale), 1)
        return commands.train(folder, out / stage_name, f"{before} {stage.flags}", updates, *more)

    corpus.prepare(data, "--vocab-size", preset.vocabulary)
    teacher = train(data, "teacher", preset.teacher)
    if not distilled.exists():
        more = [word for path in mono for word in ("--mono", path)]
        command = "nat-ctc", "distill", data, "--teacher", teacher, *more, "--with-references", "--out", distilled
        commands.show(*command, log=out / "distill.log")
    ctc = f"--criterion nat_ctc {commands.GREEDY_VALIDATION}"
    student = train(distilled, "student", preset.student, ctc)
    before = f"{ctc} {preset.student.flags}"
    commands.keep(train(distilled, "fine-tuning", preset.fine_tuning, before, "--finetune-from-model", student), model)
    references = data / "text" / f"test.{corpus.languages[1]}"
    for title, path, hypotheses, beam in (("Teacher", teacher, "teacher.hyp", 5), ("Student", model, "test.hyp", 1)):
        commands.generate(data, path, "test", out / hypotheses, "--beam", beam)
        command = "nat-ctc", "score", out / hypotheses, "--reference", references, "-t", corpus.languages[1]
        print(f"{title}, beam {beam}", *commands.run(*command, log=out / "score.log"), sep="\n", flush=True)
