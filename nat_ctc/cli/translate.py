"""`nat-ctc translate`."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nat_ctc.cli.options import Arpa, ArpaWeight, LengthBonus, Model

_QUIET_BYTES = 1 << 20  # smaller inputs are translated too fast for a progress bar to help


def translate(
    files: Annotated[
        list[Path] | None, Argument(help="Text, or an HTML, Markdown, PO, XLIFF or SRT file. Default: standard input.")
    ] = None,
    model: Model = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: standard output.")] = None,
    force: Annotated[bool, Option("--force", help="Overwrite --out even if its content differs.")] = False,
    glossary: Annotated[Path | None, Option(help="A CSV or TSV file of terms and their translations.")] = None,
    beam: Annotated[int | None, Option(min=1, help="Beam size. Default: 1, or 8 with --arpa or --graph.")] = None,
    nbest: Annotated[int, Option(min=1, help="Translations for each line. More than one needs --jsonl.")] = 1,
    jsonl: Annotated[
        bool, Option("--jsonl", help="Write JSON Lines, with scores, confidences and alignments.")
    ] = False,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    threads: Annotated[int | None, Option(min=1, help="Default: all cores.")] = None,
    arpa: Arpa = None,
    arpa_weight: ArpaWeight = None,
    length_bonus: LengthBonus = None,
    graph: Annotated[Path | None, Option(help="Constrain the output to an OpenFst graph or a word list.")] = None,
    head: Annotated[bool, Option(help="Use the model's label head, if it has one; else decode plain CTC.")] = True,
) -> None:
    """Translate plain text line by line, or a document with its format preserved."""
    from nat_ctc.runtime.translator import FUSED_BEAM, Translator

    if nbest > 1 and not jsonl:
        raise ValueError("Plain output has one line for each line, so --nbest needs --jsonl.")
    beam = beam or max(nbest, FUSED_BEAM if arpa or graph else 1)
    fusion: dict[str, Any] = {"arpa": arpa, "arpa_weight": arpa_weight, "length_bonus": length_bonus, "graph": graph}
    translator = Translator(model, device=device, threads=threads, beam=beam, glossary=glossary, head=head, **fusion)
    output = _output(translator, files or [], nbest if jsonl else None)
    if out is None:
        for data in output:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        return
    from xopen import xopen

    from nat_ctc.publishing import Replace, new_file

    inputs = [*(files or ()), *filter(None, (glossary, arpa, graph))]
    with (
        new_file(out, inputs, Replace.ANYTHING if force else Replace.THE_SAME) as path,
        xopen(path, "wb", threads=0) as stream,  # which compresses if the name asks for it
    ):
        stream.writelines(output)


def _output(translator: Any, files: list[Path], nbest: int | None) -> Iterator[bytes]:
    """The output, in chunks: a translated document, JSON Lines if `nbest` is given, or else plain lines."""
    if files:
        from nat_ctc.documents import is_document, translate_document

        if document := next(filter(is_document, files), None):
            if len(files) > 1 or nbest:
                raise ValueError(
                    f"{document} is a document, and keeps its format. Translate it alone, and without --jsonl."
                )
            languages = translator.source_language, translator.target_language
            yield translate_document(document, translator.translate_marked, languages)
            return
    for lines in _blocks(files):
        if nbest:
            results = list(map(_record, lines, translator.candidates(lines, nbest), strict=True))
        else:
            results = translator.translate(lines)
        yield "".join(f"{result}\n" for result in results).encode()


def _record(source: str, candidates: list[Any]) -> str:
    found = [each._asdict() | {"score": each.score if math.isfinite(each.score) else None} for each in candidates]
    return json.dumps({"source": source, "translations": found}, ensure_ascii=False)


def _blocks(files: list[Path]) -> Iterator[list[str]]:
    from nat_ctc.text.lines import indented_lines, stream_blocks, text_blocks

    if not files:
        yield from map(indented_lines, stream_blocks(sys.stdin.buffer, "standard input"))
        return
    blocks = (indented_lines(block) for path in files for block in text_blocks(path))
    if sum(path.stat().st_size for path in files) < _QUIET_BYTES or not all(map(Path.is_file, files)):
        yield from blocks
        return
    from nat_ctc.progress import progress

    with progress(sum(block.count("\n") + 1 for path in files for block in text_blocks(path)), "lines") as update:
        done = 0
        for lines in blocks:
            yield lines
            update(done := done + len(lines), "")
