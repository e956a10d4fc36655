"""A comparison as Markdown, CSV or a plot."""

import csv
import re
from pathlib import Path

from nat_ctc.comparison.measuring import Row

_COLUMNS = {
    "Parameters": "{0.parameters:,}",
    "BLEU": "{0.bleu:.2f} ± {0.interval:.2f}",
    "chrF": "{0.chrf:.2f}",
    "p": "{0.p:.3f}",
    "Length ratio": "{0.length_ratio:.3f}",
    "Repeated words": "{0.repeated_words:.2f}%",
    "Blank share": "{0.blank_share:.0%}",
    "Path entropy": "{0.path_entropy:.2f}",
    "Sentences a second": "{0.sentences_a_second:,.0f}",
    "ms for one sentence": "{0.milliseconds_alone:.2f}",
}
PLOTS = ".png", ".svg", ".pdf"


def _cell(template: str, row: Row) -> str:
    try:
        return template.format(row)
    except TypeError:  # the measure does not apply to this model
        return ""


def markdown(rows: list[Row]) -> str:
    """A table whose columns line up as plain text too."""
    names = (re.sub(r"([\\`*<\[|&~$]|\b_|_\b)", r"\\\1", " ".join(row.name.split())) for row in rows)
    table = [["Model", *_COLUMNS]]
    table += [[name, *(_cell(each, row) for each in _COLUMNS.values())] for name, row in zip(names, rows, strict=True)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, cells, widths, strict=True))} |\n" for cells in table)


def _write_csv(rows: list[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        # A spreadsheet would take a path such as =a.pt for a formula.
        named = (row._replace(name=re.sub(r"^(?=[-=+@\s])", "./", row.name)) for row in rows)
        csv.writer(stream).writerows([Row._fields, *named])


def _plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        point = row.sentences_a_second, row.bleu
        axes.errorbar(*point, row.interval, fmt="o", capsize=3)
        axes.annotate(row.name, point, (6, 4), textcoords="offset points", fontsize=8, parse_math=False)
    axes.set(xlabel="Sentences a second", ylabel="BLEU, with its 95% interval", xscale="log")
    axes.margins(0.25)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def write(rows: list[Row], path: Path) -> None:
    """Write a plot, CSV or Markdown, depending on the file's suffix."""
    if path.suffix.lower() in PLOTS:
        _plot(rows, path)
    elif path.suffix.lower() == ".csv":
        _write_csv(rows, path)
    else:
        path.write_text(markdown(rows), "utf-8")
