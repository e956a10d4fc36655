"""The models of a server, as functions from texts to translations."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from starlette.exceptions import HTTPException

from nat_ctc.documents.html import translate_html
from nat_ctc.documents.languages import bcp47, locale_of, same_language
from nat_ctc.runtime.translator import Translator
from nat_ctc.server.schema import Language
from nat_ctc.text.markup import Marked, unparse

BEAM = 8  # of the search for alternatives
_SLICE_CHARACTERS = 16_000


def can_search() -> bool:
    """Beam search needs Numba, which the slim distribution lacks."""
    return find_spec("numba") is not None


class Model:
    """An exported model. If `folder` is None, it is the bundled one."""

    def __init__(self, folder: Path | None, *, device: str = "cpu", threads: int | None = None) -> None:
        self._translator = translator = Translator(folder, device=device, threads=threads)
        # A translator's beam is fixed, and requests without alternatives should not pay for a search.
        self._searcher = Translator(folder, device=device, threads=threads, beam=BEAM) if can_search() else None
        self.source, self.target = bcp47(translator.source_language), bcp47(translator.target_language)
        translator.translate(["Ready."])  # engines finish loading on first use

    def text(self, texts: list[str]) -> list[str]:
        """Each text's translation."""
        return ["\n".join(lines) for lines in _by_line(self._translator.translate, texts)]

    def html(self, texts: list[str]) -> list[str]:
        """Each page's or fragment's translation."""
        languages = self._translator.source_language, self._translator.target_language
        return translate_html(texts, partial(_in_slices, self._translator.translate_marked), languages)

    def candidates(self, texts: list[str]) -> list[list[str]]:
        """Each text's distinct translations, best first.

        The nth translation of a text joins the nth of each of its lines, or a line's last if it has fewer.
        """
        if self._searcher is None:
            return [[] for _ in texts]
        search = partial(self._searcher.candidates, nbest=BEAM)
        found = _by_line(lambda lines: [[each.text for each in line] for line in search(lines)], texts)
        return [
            list(dict.fromkeys("\n".join(line[min(n, len(line) - 1)] for line in lines) for n in range(BEAM)))
            for lines in found
        ]


def _by_line[R](work: Callable[[list[str]], list[R]], texts: list[str]) -> list[list[R]]:
    """For each text, the results of its lines."""
    split = [text.split("\n") for text in texts]
    results = iter(_in_slices(work, [line for lines in split for line in lines]))
    return [list(islice(results, len(lines))) for lines in split]


def _in_slices[T: (str, Marked), R](work: Callable[[list[T]], list[R]], lines: list[T]) -> list[R]:
    """`work(lines)`, a slice at a time.

    A translator runs its calls in order, so one long call would block the others.
    """
    sizes = [len(line if isinstance(line, str) else unparse(line)) + 1 for line in lines]
    slices, total = list[list[int]](), _SLICE_CHARACTERS
    for index in sorted(range(len(lines)), key=sizes.__getitem__):  # lines of similar length need little padding
        if total >= _SLICE_CHARACTERS:
            slices.append([])
            total = 0
        slices[-1].append(index)
        total += sizes[index]
    results = dict[int, R]()
    for indices in slices:
        results.update(zip(indices, work([lines[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(lines))]


class Models:
    """At most one model for each pair of languages."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._by_pair: dict[tuple[str, str], Model] = {}
        for model in models:
            if self._by_pair.setdefault((model.source, model.target), model) is not model:
                raise ValueError(f"Two models translate {model.source} to {model.target}. Give only one as --model.")

    def __str__(self) -> str:
        return ", ".join(f"{source} to {target}" for source, target in self._by_pair)

    def languages(self) -> list[Language]:
        """Every source and target language."""
        return [
            Language(code=code, name=_name(code), targets=[to for source, to in self._by_pair if source == code])
            for code in dict.fromkeys(code for pair in self._by_pair for code in pair)
        ]

    def choose(self, source: str, target: str) -> Model:
        """The model with exactly these codes, or else the only match.

        `auto` matches any source, and de-AT matches de.
        """
        if model := self._by_pair.get((source, target)):
            return model
        matches = [
            model
            for model in self._by_pair.values()
            if same_language(target, model.target) and (source == "auto" or same_language(source, model.source))
        ]
        if len(matches) == 1:
            return matches[0]
        cause = "fits several models, so name the languages exactly" if matches else "is not supported"
        raise HTTPException(400, f"{source} to {target} {cause}. This server translates {self}")


def _name(code: str) -> str:
    locale = locale_of(code)
    return (locale and locale.english_name) or code
