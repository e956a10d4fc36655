"""Autoregressive teachers, as functions from lines to lines. They run in CTranslate2 where it supports them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nat_ctc.runtime.translator import Translator


@dataclass(frozen=True)
class Teacher:
    """If a teacher's vocabulary may lack characters, `can_write` tells whether it has one.

    Its translations then have `nat_ctc_data_prep.repair.UNKNOWN` for each unknown piece.
    """

    translate: Callable[[list[str]], list[str]]
    can_write: Callable[[str], bool] | None = None


def checkpoints_of(teacher: str) -> list[Path]:
    """The files of a fairseq teacher or ensemble; none if `teacher` names a Hugging Face model."""
    paths = [Path(part) for part in teacher.split(":")]
    return paths if len(paths) > 1 or paths[0].suffix == ".pt" or paths[0].is_file() else []


def files_of_teacher(teacher: str) -> list[Path]:
    """The files whose contents identify the teacher; none for a model on the Hugging Face hub."""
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
    """Load a fairseq or Hugging Face teacher.

    With a `student`, a fairseq teacher reranks the student's drafts; without a teacher, the student's best draft is
    used. `data` is needed only for a checkpoint that does not store its subwords. `prefix` is the prompt of a Hugging
    Face teacher.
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
        from nat_ctc.teachers.drafts import reranking_teacher

        if student is not None:
            return reranking_teacher(paths, data, languages, student, beam)
        return checkpoint_teacher(paths, data, languages, beam, int8)
    if student is not None:
        raise ValueError("Only a fairseq teacher can choose among --drafts. Give a checkpoint as --teacher.")
    try:
        from nat_ctc.teachers.hugging_face import hugging_face_teacher
    except ModuleNotFoundError as error:
        raise ValueError(f"A Hugging Face teacher needs {error.name}. Run: pip install transformers") from None
    return hugging_face_teacher(teacher, languages, beam, prefix, int8)
