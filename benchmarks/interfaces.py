"""Documents beside the same sentences as plain lines, and glossaries beside none."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched, cycle
from pathlib import Path
from random import Random
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Annotated

import polib
import pysubs2
from typer import Argument, BadParameter, Option

from benchmarks.harness import (
    ENGLISH_GERMAN,
    Model,
    Seconds,
    command,
    print_header,
    print_machine,
    print_row,
    side_by_side,
)
from nat_ctc import Translator
from nat_ctc.documents import translate_document
from nat_ctc.text.lines import read_lines, write_lines

MATCHING_TERMS = 10  # of each glossary


def _with_inline_tags(lines: Iterable[str], template: str) -> list[str]:
    """Every fourth line gets `template` around its first long word, as `\\1`."""
    return [
        re.sub(r"(?<= )([a-z]{5,})(?= )", template, line, count=1) if number % 4 == 0 else line
        for number, line in enumerate(lines)
    ]


def as_html(lines: list[str]) -> str:
    escaped = _with_inline_tags((html.escape(line, quote=False) for line in lines), r'<a href="/page">\1</a>')
    body = "".join(f"<p>{line}</p>\n" for line in escaped)
    return f'<!DOCTYPE html>\n<html lang="en">\n<body>\n{body}</body>\n</html>\n'


def as_markdown(lines: list[str]) -> str:
    escaped = (re.sub(r"[\\`*_\[\]<>#|~&$]", r"\\\g<0>", line) for line in lines)
    return "".join(f"{line}\n\n" for line in _with_inline_tags(escaped, r"[\1](/page)"))


def as_po(lines: list[str]) -> str:
    catalogue = polib.POFile()
    catalogue.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    catalogue += (polib.POEntry(msgid=line) for line in _with_inline_tags(lines, r"<b>\1</b>"))
    return str(catalogue)


def as_xliff(lines: list[str]) -> str:
    escaped = _with_inline_tags((html.escape(line, quote=False) for line in lines), r'<g id="1">\1</g>')
    units = "".join(f'<trans-unit id="{n}"><source>{line}</source></trans-unit>\n' for n, line in enumerate(escaped))
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f'<file source-language="en" datatype="plaintext" original="text"><body>\n{units}</body></file></xliff>\n'
    )


def as_srt(lines: list[str]) -> str:
    cues = pysubs2.SSAFile()
    for number, line in enumerate(_with_inline_tags(lines, r"{\\i1}\1{\\i0}")):
        text = r"\N".join(map(" ".join, batched(line.split(), 8, strict=False)))
        cues.append(pysubs2.SSAEvent(start=3000 * number, end=3000 * number + 2500, text=text))
    return cues.to_string("srt")


FORMATS: dict[str, tuple[str, Callable[[list[str]], str]]] = {
    "HTML": (".html", as_html),
    "Markdown": (".md", as_markdown),
    "PO": (".po", as_po),
    "XLIFF": (".xlf", as_xliff),
    "SRT": (".srt", as_srt),
}


def sentences(text: Path, count: int) -> list[str]:
    """All different, since a document translates a repeated sentence only once."""
    if len(lines := list(dict.fromkeys(filter(None, read_lines(text))))) < count:
        raise BadParameter(
            f"{text} has {len(lines):,} different lines, not {count:,}. Give a longer text, or fewer --lines."
        )
    return lines[:: len(lines) // count][:count]


def time_documents(model: Path | None, lines: list[str], work: Path, seconds: float) -> None:
    """From a file to the bytes of its translation. A quarter of each document's sentences have an inline element."""
    translator = Translator(model)
    write_lines(plain := work / "plain.txt", lines)
    tagged = _with_inline_tags(lines, r"<b>\1</b>")
    calls: dict[str, Callable[[], object]] = {
        "Plain lines": lambda: "\n".join(translator.translate(read_lines(plain))).encode(),
        "Lines with the same inline tags": lambda: translator.translate(tagged),
    }
    for name, (suffix, write) in FORMATS.items():
        (path := work / f"document{suffix}").write_text(write(lines), "utf-8")
        calls[name] = partial(translate_document, path, translator.translate_marked, ENGLISH_GERMAN)
    print_header(f"Documents, {len(lines):,} sentences", "ms", "Sentences a second", "Time / plain lines")
    for name, ms in (times := side_by_side(calls, seconds)).items():
        print_row(name, f"{ms:,.1f}", f"{1000 * len(lines) / ms:,.0f}", f"{ms / times['Plain lines']:.2f}")


def glossary(lines: list[str], size: int) -> dict[str, str]:
    """Up to MATCHING_TERMS of the commonest long words of `lines`, and then terms that never match.

    Every larger glossary thus changes the same sentences, and only its size differs. Half of the other terms begin
    with a word of the text, so that their lookup does not end at once.
    """
    words = Counter(re.findall(r"\b[a-z]{7,}\b", " ".join(lines)))
    terms = {word: f"{word.capitalize()}wort" for word, _ in words.most_common(min(MATCHING_TERMS, size))}
    rng, starts = Random(0), cycle(start for word in words or ["the"] for start in ("", f"{word} "))
    while len(terms) < size:
        made_up = "q" + "".join(rng.choices(ascii_lowercase, k=9))
        terms[next(starts) + made_up] = made_up.capitalize()
    return terms


def time_glossaries(model: Path | None, lines: list[str], sizes: list[int], work: Path, seconds: float) -> None:
    """Opening includes the model. The glossary is read from a TSV file."""
    files: dict[str, Path | None] = {"None": None}
    for size in sizes:
        files[f"{size:,} terms"] = path = work / f"glossary-{size}.tsv"
        write_lines(path, ["en\tde", *map("\t".join, glossary(lines, size).items())])
    opening = side_by_side({name: partial(Translator, model, glossary=path) for name, path in files.items()}, 0)
    calls = {name: partial(Translator(model, glossary=path).translate, lines) for name, path in files.items()}
    matching = re.compile(rf"\b(?:{'|'.join(glossary(lines, MATCHING_TERMS))})s?\b", re.I)
    title = f"Glossary, {len(lines):,} sentences, {sum(bool(matching.search(line)) for line in lines):,} with a term"
    print_header(title, "ms to open", "ms to translate", "Sentences a second", "Time / none")
    for name, ms in (times := side_by_side(calls, seconds)).items():
        print_row(
            name, f"{opening[name]:,.0f}", f"{ms:,.1f}", f"{1000 * len(lines) / ms:,.0f}", f"{ms / times['None']:.2f}"
        )


def main(
    text: Annotated[Path, Argument(help="English, one sentence a line.")],
    model: Model = None,
    lines: Annotated[
        list[int] | None, Option(min=1, help="The sentences in an input. May be repeated. Default: 10 and 2,000.")
    ] = None,
    terms: Annotated[
        list[int] | None,
        Option(min=MATCHING_TERMS, help="The terms in a glossary. May be repeated. Default: 10 and 100,000."),
    ] = None,
    seconds: Seconds = 1,
) -> None:
    """Time each document format and each size of glossary in one process, so without its start-up."""
    inputs = [sentences(text, count) for count in lines or (10, 2000)]
    print_machine("onnxruntime", "numba", "lxml", "markdown-it-py")
    with TemporaryDirectory() as scratch:
        for each in inputs:
            time_documents(model, each, Path(scratch), seconds)
        for each in inputs:
            time_glossaries(model, each, terms or [10, 100_000], Path(scratch), seconds)


app = command(main)
if __name__ == "__main__":
    app()
