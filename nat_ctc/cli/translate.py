"""`nat-ctc translate`."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nat_ctc.cli.options import Arpa, ArpaWeight, LengthBonus, Model

_QUIET_BYTES = 1 << 20  # smaller files are done before progress could be read


def translate(
    files: Annotated[
        list[Path] | None, Argument(help="UTF-8 text, compressed or not. Default: standard input.")
    ] = None,
    model: Model = None,
    beam: Annotated[int | None, Option(min=1, help="Beam size. Default: 1, or 8 with --arpa or --graph.")] = None,
    nbest: Annotated[int, Option(min=1, help="Translations for each line. More than one needs --jsonl.")] = 1,
    jsonl: Annotated[bool, Option("--jsonl", help="Write JSON Lines, with scores and token confidences.")] = False,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    threads: Annotated[int | None, Option(min=1, help="Default: all cores.")] = None,
    arpa: Arpa = None,
    arpa_weight: ArpaWeight = None,
    length_bonus: LengthBonus = None,
    graph: Annotated[Path | None, Option(help="Hold the output to an OpenFst graph or a word list.")] = None,
) -> None:
    """Translate text, one line for each line."""
    from nat_ctc.runtime.translator import FUSED_BEAM, Translator

    if nbest > 1 and not jsonl:
        raise ValueError("Plain output has one line for each line, so --nbest needs --jsonl.")
    beam = beam or max(nbest, FUSED_BEAM if arpa or graph else 1)
    fusion: dict[str, Any] = {"arpa": arpa, "arpa_weight": arpa_weight, "length_bonus": length_bonus, "graph": graph}
    translator = Translator(model, device=device, threads=threads, beam=beam, **fusion)
    for lines in _blocks(files or []):
        if jsonl:
            results = [_record(*each) for each in zip(lines, translator.candidates(lines, nbest), strict=True)]
        else:
            results = translator.translate(lines)
        sys.stdout.buffer.write("".join(f"{result}\n" for result in results).encode())
        sys.stdout.buffer.flush()


def _record(source: str, candidates: list[Any]) -> str:
    found = [each._asdict() | {"score": each.score if math.isfinite(each.score) else None} for each in candidates]
    return json.dumps({"source": source, "translations": found}, ensure_ascii=False)


def _blocks(files: list[Path]) -> Iterator[list[str]]:
    from nat_ctc.text.lines import file_blocks, stream_blocks

    if not files:
        yield from stream_blocks(sys.stdin.buffer, "standard input")
    elif sum(path.stat().st_size for path in files) < _QUIET_BYTES or not all(map(Path.is_file, files)):
        yield from (lines for path in files for lines in file_blocks(path))
    else:
        from nat_ctc.progress import progress

        with progress(sum(len(lines) for path in files for lines in file_blocks(path)), "lines") as update:
            done = 0
            for lines in (lines for path in files for lines in file_blocks(path)):
                yield lines
                update(done := done + len(lines), "")
