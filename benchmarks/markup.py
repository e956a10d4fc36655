"""How well an English-German model keeps markup, terms and numbers.

The patterns here are deliberately not the product's own.
"""

import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from lxml import etree
from typer import Option

from benchmarks.harness import ENGLISH_GERMAN, Model, command, print_header, print_row
from benchmarks.verbatim import TWELVE_HOUR_TIME
from nat_ctc import Translator
from nat_ctc.text.lines import read_lines
from nat_ctc.text.scores import Scorer
from nat_ctc_data_prep.corpus import Pair, read_pairs

TAG = re.compile(r"</?\w+/?>")


def share(right: int, total: int) -> str:
    return f"{right:,} of {total:,} ({right / max(total, 1):.1%})"


def tree(line: str) -> etree._Element:
    return etree.fromstring(f"<line>{re.sub(r'&(?!\w+;)', '&amp;', line)}</line>")


def shape(element: etree._Element) -> tuple:
    """Its name, whether it is empty, and its children in any order."""
    return element.tag, not "".join(element.itertext()).strip(), tuple(sorted(map(shape, element)))


def contents(line: str) -> Counter[Pair]:
    return Counter((element.tag, "".join(element.itertext()).strip()) for element in tree(line).iterdescendants())


def markup(translator: Translator, prefix: Path) -> None:
    sources, references = zip(
        *(pair for pair in read_pairs(prefix, ENGLISH_GERMAN) if TAG.search(pair[0])), strict=True
    )
    found = translator.translate(sources)
    kept = sum(shape(tree(line)) == shape(tree(source)) for line, source in zip(found, sources, strict=True))
    print_row("Lines with the source's elements and nesting, none newly empty", share(kept, len(found)))
    bare_sources, bare_found, bare_references = (
        [TAG.sub("", x) for x in side] for side in (sources, found, references)
    )
    with_tags, without = (
        Scorer()(lines, bare_references) for lines in (bare_found, translator.translate(bare_sources))
    )
    print_row("BLEU with tags in the source, and without", f"{with_tags.bleu:.1f}, {without.bleu:.1f}")
    placed = total = 0
    for line, bare, reference in zip(found, bare_found, references, strict=True):
        wanted = Counter({key: n for key, n in contents(reference).items() if key[1] and key[1] in bare})
        placed, total = placed + (wanted & contents(line)).total(), total + wanted.total()
    print_row(
        "Elements with the same content as in the reference, of those whose content is in the output",
        share(placed, total),
    )


def terms(model: Path | None, path: Path) -> None:
    def count(term: str, line: str) -> int:
        stems = (re.escape(word[:-2] if len(word) > 5 else word) for word in re.findall(r"\w+", term.lower()))
        fold = str.maketrans("äöü", "aou")
        return len(re.findall(r"\w*\W?".join(stem.translate(fold) for stem in stems), line.lower().translate(fold)))

    rows = [json.loads(line) for line in read_lines(path)]
    plain = Translator(model).translate(row["en"] for row in rows)
    found = [Translator(model, glossary=row["terms"]).translate([row["en"]])[0] for row in rows]
    for name, lines in ("with", found), ("without", plain):
        right = [
            1 <= count(target, line) <= max(count(source, row["en"]), 1)
            for row, line in zip(rows, lines, strict=True)
            for source, target in row["terms"].items()
            if re.search(rf"\b{re.escape(source)}(e?s)?\b", row["en"], re.IGNORECASE)  # a glossary matches whole words
        ]
        print_row(
            f"Terms present, and no more often than in the source, {name} the glossary", share(sum(right), len(right))
        )
        print_row(f"Scores {name} the glossary", Scorer()(lines, [row["de"] for row in rows]))


def values(line: str, point: str, comma: str) -> Counter[Decimal | str]:
    """A number that is not well formed in this notation, such as a version, counts as its text."""
    quantity = re.compile(rf"(\d{{1,3}}(\{comma}\d{{3}})+|\d+)(\{point}\d+)?")
    numbers = re.findall(r"\d+(?:[.,]\d+)*", line)
    return Counter(Decimal(n.replace(comma, "").replace(point, ".")) if quantity.fullmatch(n) else n for n in numbers)


def numbers(translator: Translator, prefix: Path) -> None:
    sources = [source for source, _ in read_pairs(prefix, ENGLISH_GERMAN) if not TWELVE_HOUR_TIME.search(source)]
    wanted = [values(line, ".", ",") for line in sources]
    found = (values(line, ",", ".") for line in translator.translate(sources))
    kept = sum((ours & theirs).total() for ours, theirs in zip(found, wanted, strict=True))
    print_row("Numbers whose value, read as German, is the source's", share(kept, sum(map(Counter.total, wanted))))


def main(
    tagged: Annotated[Path, Option(help="The prefix of pairs with XML tags on both sides.")],
    glossaries: Annotated[Path, Option("--terms", help="JSON Lines with the keys en, de and terms.")],
    news: Annotated[Path, Option(help="The prefix of pairs with numbers.")],
    model: Model = None,
) -> None:
    """Count the tags, glossary terms and number values that the translations get right."""
    print_header("Measure", "Result")
    markup(translator := Translator(model), tagged)
    terms(model, glossaries)
    numbers(translator, news)


app = command(main)
if __name__ == "__main__":
    app()
