"""`nat-ctc export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import Precision, UserDir


def export(
    checkpoint: Annotated[Path, Argument(help="A nat_ctc_* checkpoint.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    data: Annotated[
        Path | None, Option(help="A data folder, for int8 calibration and the vocabulary shortlist.")
    ] = None,
    precision: Annotated[
        Precision | None, Option(help="The arithmetic on a CPU; a GPU uses fp16. Default: int8 with --data, else fp32.")
    ] = None,
    shortlist: Annotated[
        bool | None,
        Option(help="On a CPU, score only the subwords that are likely for each source. Default: on with --data."),
    ] = None,
    user_dir: UserDir = None,
) -> None:
    """Write a self-contained model folder for nat-ctc translate and Translator."""
    if data is None and (precision == Precision.int8 or shortlist):
        raise ValueError("int8 and the shortlist are learnt from text. Give a data folder as --data.")
    from nat_ctc.exporting.folder import export
    from nat_ctc.plugin.pretrained import load_ctc
    from nat_ctc.runtime.translator import Translator

    model, task = load_ctc(checkpoint, data, "export")
    int8, shortlist = data is not None and precision != Precision.fp32, data is not None and shortlist is not False
    manifest = export(model, task.segmenter, data, out, int8=int8, shortlist=shortlist, inputs=[checkpoint])
    Translator(out)  # compiles the kernels now, so that the first translation starts at once
    shortlist_note = f"a shortlist of {manifest['shortlist']} for each source token" if shortlist else "no shortlist"
    size = f"{manifest['parameters']:,} parameters in {manifest['precision']}"
    print(f"{out}: {manifest['source']}-{manifest['target']}, {size}, {shortlist_note}")
    if data is None and precision is None:
        print("With --data it would be in int8 with a shortlist, which is several times as fast.")
