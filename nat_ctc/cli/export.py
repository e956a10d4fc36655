"""`nat-ctc export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import Data


class Precision(StrEnum):
    int8 = "int8"
    fp32 = "fp32"


def export(
    checkpoint: Annotated[Path, Argument(help="A nat_ctc_* checkpoint.")],
    data: Data,
    out: Annotated[Path, Option(help="The model folder to write.")],
    precision: Annotated[Precision, Option(help="The arithmetic on a CPU. A GPU always uses fp16.")] = Precision.int8,
    shortlist: Annotated[bool, Option(help="On a CPU, score only the subwords that a sentence calls for.")] = True,
) -> None:
    """Write a self-contained model folder for nat-ctc translate and Translator."""
    from nat_ctc.exporting.folder import export
    from nat_ctc.plugin.pretrained import load_ctc
    from nat_ctc.runtime.translator import Translator

    model, task = load_ctc(checkpoint, data, "export")
    languages = task.cfg.source_lang, task.cfg.target_lang
    facts = export(model, task.segmenter, data, languages, out, int8=precision == Precision.int8, shortlist=shortlist)
    Translator(out)  # compiles what it needs, so that the first translation starts at once
    lists = f"a shortlist of {facts['shortlist']} for each source token" if shortlist else "no shortlist"
    print(f"{out}: {'-'.join(languages)}, {facts['parameters']:,} parameters in {facts['precision']}, {lists}")
