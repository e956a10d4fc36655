"""`nat-ctc inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import Data, UserDir


def inspect(
    checkpoint: Annotated[Path, Argument(help="A nat_ctc_* checkpoint.")],
    sentence: Annotated[str, Argument(help="One source sentence, as raw text.")],
    data: Data = None,
    out: Annotated[Path, Option(help="The picture to write: .png, .svg or .pdf.")] = Path("inspect.png"),
    reference: Annotated[str | None, Option(help="Align this translation instead of the model's own.")] = None,
    user_dir: UserDir = None,
) -> None:
    """Draw a sentence's frame posteriors, its alignment lattice and each layer's guess."""
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--out must end in .png, .svg or .pdf, not {out.name}.")
    from nat_ctc.inspection.analysis import analyse
    from nat_ctc.inspection.figure import MARK, draw
    from nat_ctc.plugin.pretrained import load_ctc
    from nat_ctc.publishing import Replace, new_file
    from nat_ctc.text.lines import normalise

    if out.exists() and MARK.encode() not in out.read_bytes():
        raise FileExistsError(f"{out} is not a picture that this command drew. Choose another --out.")
    model, task = load_ctc(checkpoint, data, "inspect")
    subwords = task.segmenter.subwords
    source, target = subwords.encode([normalise(sentence), normalise(reference or "")])
    inspection = analyse(model, source, None if reference is None else target)
    with new_file(out, [checkpoint], Replace.ANYTHING) as path:
        draw(inspection, subwords, path, out.suffix[1:].lower())
    print(subwords.decode(inspection.translation))
    print(f"log p {inspection.log_likelihood:.2f}, path entropy {inspection.entropy:.2f} nats; drawn in {out}")
