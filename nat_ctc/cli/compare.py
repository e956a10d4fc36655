"""`nat-ctc compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nat_ctc.cli.options import PATH, UserDir


def compare(
    models: Annotated[list[Path], Argument(exists=True, help="Checkpoints or exported models.")],
    data: Annotated[Path, Option(help="A data folder from nat-ctc prepare.")],
    split: Annotated[str, Option(help="The split to translate.")] = "test",
    out: Annotated[
        list[Path] | None,
        Option(metavar=PATH, help="Also write a table (.md, .csv) or a plot (.png, .svg, .pdf). May be repeated."),
    ] = None,
    beam: Annotated[int, Option(min=1, help="Beam size.")] = 1,
    threads: Annotated[int | None, Option(min=1, help="Default: all cores.")] = None,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    user_dir: UserDir = None,
) -> None:
    """Compare models' quality and speed in one table. Significance is tested against the first model."""
    from nat_ctc.comparison.measuring import measure
    from nat_ctc.comparison.reporting import PLOTS, markdown, write
    from nat_ctc.machine import cores
    from nat_ctc.publishing import new_file

    for path in out or ():
        if path.suffix.lower() not in (suffixes := (".md", ".csv", *PLOTS)):
            raise ValueError(f"--out must end in one of {', '.join(suffixes)}, not {path.name}.")
    with ExitStack() as stack:
        files = [stack.enter_context(new_file(path, models)) for path in out or ()]
        rows, signature = measure(models, data, split, beam, threads or cores(), device)
        print(f"{markdown(rows)}\n{signature}")
        for path in files:
            write(rows, path)
