"""Autoregressive translators that turn lines into lines, through CTranslate2 where it can run them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nat_ctc.runtime.translator import Translator


@dataclass(frozen=True)
class Teacher:
    """One whose vocabulary lacks characters says which it `can_write`, and marks the others in its translations."""

    translate: Callable[[list[str]], list[str]]
    can_write: Callable[[str], bool] | None = None


def checkpoints_of(teacher: str) -> list[Path]:
    """The files of a fairseq teacher or ensemble; none if `teacher` names a Hugging Face model."""
    paths = [Path(part) for part in teacher.split(":")]
    return paths if len(paths) > 1 or paths[0].suffix == ".pt" or paths[0].is_file() else []


def files_of_teacher(teacher: str) -> list[Path]:
    """Those that tell it from another; none for a model on the hub."""
    return checkpoints_of(teacher) or sorted(filter(Path.is_file, Path(teacher).glob("*")))


def load_teacher(
    teacher: str | None,
    data: Path | None,
    languages: tuple[str, str],
    beam: int,
    prefix: str | None,
    student: Translator | None = None,
    int8: bool = False,
) -> Teacher:
    """A fairseq teacher may choose among a `student`'s drafts. It needs its `data` folder if it holds no subwords.

    Without a teacher, the student's best draft stands. `prefix` is the prompt of a Hugging Face teacher.
    """
    if student is not None and (found := (student.source_language, student.target_language)) != languages:
        raise ValueError(f"--drafts translates {'-'.join(found)}, but the data is {'-'.join(languages)}.")
    if prefix is not None and (teacher is None or checkpoints_of(teacher)):
        raise ValueError("--prefix is for Hugging Face teachers. Leave it out.")
    if int8 and (student is not None or len(checkpoints_of(teacher or "")) > 1):
        raise ValueError("--precision int8 is for one teacher in CTranslate2, not for ensembles or --drafts.")
    if teacher is None:
        if student is None:
            raise ValueError("Nothing would translate. Give --teacher, or --drafts with --arpa, or all three.")
        return Teacher(student.translate)
    if paths := checkpoints_of(teacher):
        from nat_ctc.teachers.checkpoint import checkpoint_teacher
        from nat_ctc.teachers.drafts import choosing_teacher

        if student is not None:
            return choosing_teacher(paths, data, languages, student, beam)
        return checkpoint_teacher(paths, data, languages, beam, int8)
    if student is not None:
        raise ValueError("Only a fairseq teacher can choose among --drafts. Give a checkpoint as --teacher.")
    try:
        from nat_ctc.teachers.hugging_face import hugging_face_teacher
    except ModuleNotFoundError as error:
        raise ValueError(f"A Hugging Face teacher needs {error.name}. Run: pip install transformers") from None
    return hugging_face_teacher(teacher, languages, beam, prefix, int8)
