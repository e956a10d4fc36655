"""Draw `Inspection` as three panels that share the frames as their horizontal axis."""

import math
import textwrap
from collections.abc import Callable
from pathlib import Path

import matplotlib
import matplotlib_fontja  # noqa: F401  (registers a Japanese font)
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nat_ctc.inspection.analysis import Inspection
from nat_ctc.text.subwords import BLANK, Subwords

MARK = "nat-ctc inspect"  # in each picture's metadata
_FONTS = ("DejaVu Sans", "IPAexGothic", "Noto Sans CJK SC", "Noto Sans CJK KR", "Arial Unicode MS")
_CELL_INCHES = 0.2
_MAX_OTHER_SYMBOLS = 8  # shown in addition to the target's symbols
_GUESS_ROWS = 4.5  # the height of a layer's row, in cells, which fits a piece written vertically
Spell = Callable[[int], str]


def _heatmap(axes: Axes, values: np.ndarray, rows: list[str], title: str) -> None:
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_yticks(range(len(rows)), rows)
    axes.set_title(title, loc="left", fontsize=10)


def _shown_symbols(inspection: Inspection) -> list[int]:
    peaks, target_symbols = inspection.posteriors.max(0), [BLANK, *inspection.target]
    others = [symbol for symbol in np.argsort(-peaks).tolist() if symbol not in target_symbols and peaks[symbol] > 0.05]
    return [*dict.fromkeys(target_symbols), *others[:_MAX_OTHER_SYMBOLS]]


def _draw_lattice(axes: Axes, inspection: Inspection, spell: Spell) -> None:
    entropy = f"entropy {inspection.entropy:.2f} nats, like {math.exp(inspection.entropy):,.3g} equal paths"
    title = f"Alignment lattice: log p {inspection.log_likelihood:.2f}, {entropy}. Dots: the best path"
    _heatmap(axes, inspection.occupancy.T, [spell(symbol) for symbol in (BLANK, *inspection.target)], title)
    axes.plot(inspection.viterbi, "o", color="darkorange", markersize=3)


def _draw_layers(axes: Axes, inspection: Inspection, spell: Spell) -> None:
    depths = range(len(inspection.guesses))
    rows = [
        (f"layer {depth}" if depth else "split") + "\n(no head)" * (depth not in inspection.trained_depths)
        for depth in depths
    ]
    title = "Each layer's guess, shaded by confidence. Empty: a blank. Red: changed"
    _heatmap(axes, 0.45 * inspection.confidences, rows, title)
    for (depth, frame), symbol in np.ndenumerate(inspection.guesses):
        colour = "firebrick" if depth and symbol != inspection.guesses[depth - 1, frame] else "black"
        text = spell(int(symbol)) if symbol != BLANK else "" if colour == "black" else "(gone)"
        axes.text(frame, depth, text, rotation=90, ha="center", va="center", color=colour, clip_on=True)


def draw(inspection: Inspection, subwords: Subwords, out: Path, file_format: str) -> None:
    """Write the picture in one of matplotlib's formats."""

    def spell(symbol: int) -> str:
        return "blank" if symbol == BLANK else subwords.piece(symbol).replace("\u2581", "_")

    installed, symbols, frames = font_manager.get_font_names(), _shown_symbols(inspection), len(inspection.posteriors)
    style = {"font.family": [name for name in _FONTS if name in installed], "font.size": 8, "text.parse_math": False}
    with matplotlib.rc_context(style):
        heights = [len(symbols), len(inspection.target) + 1, _GUESS_ROWS * len(inspection.guesses)]
        width = max(frames * _CELL_INCHES + 1.5, 9)
        figure = Figure(figsize=(width, sum(heights) * _CELL_INCHES + 4), layout="constrained")
        panels = figure.subplots(3, height_ratios=heights)
        _heatmap(
            panels[0], inspection.posteriors[:, symbols].T, [spell(symbol) for symbol in symbols], "Frame posteriors"
        )
        _draw_lattice(panels[1], inspection, spell)
        _draw_layers(panels[2], inspection, spell)
        factor, names = frames // len(inspection.source), ["<s>", *map(spell, inspection.source[1:])]
        for axes in panels:
            axes.set_xticks(
                np.arange(len(names)) * factor + (factor - 1) / 2,
                names,
                rotation=45,
                ha="right",
                rotation_mode="anchor",
            )
            axes.set_xticks(np.arange(0, frames, factor) - 0.5, minor=True)
            axes.grid(which="minor", axis="x", color="0.85", linewidth=0.5)
            axes.tick_params(which="minor", length=0)
        figure.colorbar(panels[0].images[0], ax=panels[:2], label="probability", shrink=0.4, pad=0.01)
        texts = {"Source": inspection.source, "Translation": inspection.translation}
        if inspection.target != inspection.translation:
            texts["Reference"] = inspection.target
        lines = (textwrap.fill(f"{name}: {subwords.decode(ids)}", int(width * 10)) for name, ids in texts.items())
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=10)
        figure.savefig(out, metadata={"Creator": MARK}, format=file_format, dpi=110)
