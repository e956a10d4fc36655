"""`nat-ctc distill`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from nat_ctc.cli.options import Arpa, ArpaWeight, DataArgument, LengthBonus, Mono
from nat_ctc.cli.prepare import print_facts


def distill(
    data: DataArgument,
    out: Annotated[Path, Option(help="The data folder to write.")],
    teacher: Annotated[
        str | None, Option(help="A fairseq checkpoint, an ensemble as a.pt:b.pt, or a Hugging Face model.")
    ] = None,
    mono: Mono = None,
    with_references: Annotated[bool, Option("--with-references", help="Keep the human translations too.")] = False,
    beam: Annotated[int | None, Option(min=1, help="Beam size. Default: 4, or 8 with --drafts.")] = None,
    teacher_data: Annotated[Path | None, Option(help="A fairseq teacher's data folder. Default: DATA.")] = None,
    prefix: Annotated[str | None, Option(help="A Hugging Face teacher's prompt. Default: its own.")] = None,
    shards: Annotated[Path | None, Option(help="Where finished translations are kept. Default: OUT.shards.")] = None,
    drafts: Annotated[
        Path | None, Option(help="An exported student, to translate with --arpa. A teacher chooses among its drafts.")
    ] = None,
    arpa: Arpa = None,
    arpa_weight: ArpaWeight = None,
    length_bonus: LengthBonus = None,
) -> None:
    """Translate the training sources with a teacher, for a student to learn from. Run it again to resume."""
    from nat_ctc.folders import MANIFEST, claim_folder, digest, read_manifest
    from nat_ctc.progress import track
    from nat_ctc.teachers import checkpoints_of, load_teacher
    from nat_ctc_data_prep.distill import distill

    manifest = read_manifest(data, "data")
    languages = manifest["source"], manifest["target"]
    beam, student, drafting = beam or (8 if drafts else 4), None, None
    fusion: dict[str, Any] = {"arpa_weight": arpa_weight, "length_bonus": length_bonus}
    if drafts and arpa:
        from nat_ctc.runtime.translator import Translator

        student = Translator(drafts, beam=beam, arpa=arpa, **fusion)
        drafting = [digest([drafts / MANIFEST, arpa]), *fusion.values()]  # the manifest has the model's hashes
    elif (drafts, arpa, arpa_weight, length_bonus) != (None, None, None, None):
        raise ValueError("--drafts and --arpa go together. Give both, or leave out all of their options.")
    translate = load_teacher(teacher, teacher_data or data, languages, beam, prefix, student)
    weights = teacher and (checkpoints_of(teacher) or sorted(filter(Path.is_file, Path(teacher).glob("*"))))
    settings = {
        "teacher": digest(weights) if weights else teacher,
        "beam": beam,
        "prefix": prefix,
        "pair": [*languages],
        "drafts": drafting,
    }
    shards = shards or Path(f"{out.resolve()}.shards")
    claim_folder(shards, "distillation", settings, results="[0-9a-f]*")
    print_facts(distill(data, out, shards, translate, mono or [], with_references, partial(track, unit="lines")))
