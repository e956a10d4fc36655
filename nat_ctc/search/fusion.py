"""Load the language model and the graph for shallow fusion."""

import math
import os
from pathlib import Path

from nat_ctc.search.automaton import ANYTHING
from nat_ctc.search.prefixes import Fusion
from nat_ctc.text.subwords import Subwords

ARPA_WEIGHT, LENGTH_BONUS = 0.3, 1.0
PathLike = str | os.PathLike[str]


def load_fusion(
    subwords: Subwords, arpa: PathLike | None, weight: float | None, bonus: float | None, graph: PathLike | None
) -> Fusion:
    """Read the files that are given. If `weight` or `bonus` is None, its default is used."""
    if weight is not None and arpa is None:
        raise ValueError("--arpa-weight needs a language model. Add --arpa.")
    weight, bonus = ARPA_WEIGHT if weight is None else weight, LENGTH_BONUS if bonus is None else bonus
    if not (0 <= weight <= 10 and math.fabs(bonus) <= 100):
        raise ValueError(
            f"--arpa-weight must be from 0 to 10 and --length-bonus from -100 to 100, not {weight} and {bonus}."
        )
    fusion = Fusion(ANYTHING, float(weight), ANYTHING, float(bonus))
    if arpa is not None:
        from nat_ctc.search.arpa import read_arpa

        fusion = fusion._replace(model=read_arpa(Path(arpa), subwords))
    if graph is not None:
        from nat_ctc.search.graphs import read_graph

        fusion = fusion._replace(graph=read_graph(Path(graph), subwords))
    return fusion
