"""`nat-ctc distill`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from nat_ctc.cli.options import Arpa, ArpaWeight, DataArgument, LengthBonus, Mono, Precision, Prefix, RealText
from nat_ctc.cli.prepare import print_manifest


def distill(
    data: DataArgument,
    out: Annotated[Path, Option(help="The data folder to write.")],
    teacher: Annotated[
        str | None, Option(help="A fairseq checkpoint, an ensemble as a.pt:b.pt, or a Hugging Face model.")
    ] = None,
    mono: Mono = None,
    with_references: Annotated[bool, Option("--with-references", help="Keep the human translations too.")] = False,
    beam: Annotated[int | None, Option(min=1, help="Beam size. Default: 4, or 8 with --drafts.")] = None,
    teacher_data: Annotated[
        Path | None, Option(help="The data folder of a teacher from 0.5 or earlier. Default: DATA.")
    ] = None,
    precision: Annotated[Precision, Option(help="int8 is faster, especially for a large teacher.")] = Precision.fp32,
    real_text: RealText = None,
    prefix: Prefix = None,
    shards: Annotated[Path | None, Option(help="Where finished translations are kept. Default: OUT.shards.")] = None,
    drafts: Annotated[
        Path | None, Option(help="An exported student that translates with --arpa. --teacher reranks its n-best list.")
    ] = None,
    arpa: Arpa = None,
    arpa_weight: ArpaWeight = None,
    length_bonus: LengthBonus = None,
) -> None:
    """Translate the training sources with a teacher, for a student to learn from. Run it again to resume."""
    from nat_ctc.folders import MANIFEST, digest, read_manifest
    from nat_ctc.progress import track
    from nat_ctc.publishing import resumable_folder
    from nat_ctc.teachers import files_of_teacher, load_teacher
    from nat_ctc_data_prep.distill import distill

    manifest = read_manifest(data, "data")
    languages = manifest["source"], manifest["target"]
    beam, student, draft_settings = beam or (8 if drafts else 4), None, None
    fusion: dict[str, Any] = {"arpa_weight": arpa_weight, "length_bonus": length_bonus}
    if drafts and arpa:
        from nat_ctc.runtime.translator import Translator

        student = Translator(drafts, beam=beam, arpa=arpa, **fusion)
        draft_settings = [digest([drafts / MANIFEST, arpa]), *fusion.values()]  # the manifest has the model's hashes
    elif (drafts, arpa, arpa_weight, length_bonus) != (None, None, None, None):
        raise ValueError("--drafts and --arpa go together. Give both, or leave out all of their options.")
    loaded = load_teacher(teacher, teacher_data or data, languages, beam, prefix, student, precision == Precision.int8)
    teacher_files = teacher and files_of_teacher(teacher)
    settings = {
        "teacher": digest(teacher_files) if teacher_files else teacher,
        "beam": beam,
        "prefix": prefix,
        "pair": [*languages],
        "drafts": draft_settings,
        # Shards from version 0.5 have None for both, and a Hugging Face teacher's unknown pieces are lost in them.
        "precision": precision if precision == Precision.int8 else None,
        "unknown pieces": loaded.can_write and "kept",
    }
    shards = shards or Path(f"{out.resolve()}.shards")
    inputs = [Path(path) for path in (teacher_data, drafts, arpa, *(teacher_files or ())) if path]
    with resumable_folder(shards, "distillation", settings, results="[0-9a-f]*"):
        arguments = mono or [], with_references, partial(track, unit="lines"), loaded.can_write, real_text or (), inputs
        print_manifest(distill(data, out, shards, loaded.translate, *arguments))
