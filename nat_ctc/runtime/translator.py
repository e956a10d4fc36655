"""`Translator`: raw text in and out."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nat_ctc.extras import naming_extras
from nat_ctc.machine import cores
from nat_ctc.runtime.engine import Engine
from nat_ctc.runtime.stored import DEMO, WEIGHTS, Stored
from nat_ctc.runtime.weights import Weights
from nat_ctc.runtime.workers import Workers
from nat_ctc.search.greedy import collapse, token_origins
from nat_ctc.search.head import NO_HEAD, tables_of
from nat_ctc.text.alignment import unit_vectors
from nat_ctc.text.glossary import Glossary
from nat_ctc.text.lines import check_length
from nat_ctc.text.markup import Marked, unparse
from nat_ctc.text.restoring import is_wordless
from nat_ctc.text.segments import Segment
from nat_ctc.text.subwords import BLANK, EOS
from nat_ctc.text.translations import Joined, Translation, is_plain, join, word_links

type PathLike = str | os.PathLike[str]
type Line = str | Marked
FUSED_BEAM = 8


class Candidate(NamedTuple):
    """A translation. `tokens` join to its text, and each has its probability in `confidences`.

    `alignment` pairs words of the source with the words that translate them, by their indices in `str.split()`.
    """

    text: str
    score: float
    tokens: list[str]
    confidences: list[float]
    alignment: list[tuple[int, int]]


class Translator:
    """An exported model; without a `folder`, the bundled English-German one. Threads may share one.

    `device` is "cpu", "cuda" or "cuda:N". `threads` defaults to all cores. `arpa` is an n-gram model, and
    `graph` an OpenFst file or a word list; docs/language-models.md has those four options. `glossary` is a CSV
    or TSV file of terms and their translations, or a mapping. With `head=False`, a model that has a label head
    decodes as plain CTC.
    """

    @naming_extras()
    def __init__(
        self,
        folder: PathLike | None = None,
        *,
        device: str = "cpu",
        threads: int | None = None,
        beam: int | None = None,
        arpa: PathLike | None = None,
        arpa_weight: float | None = None,
        length_bonus: float | None = None,
        graph: PathLike | None = None,
        glossary: PathLike | Mapping[str, str] | None = None,
        head: bool = True,
    ) -> None:
        beam = (FUSED_BEAM if arpa or graph else 1) if beam is None else beam
        if beam < 1 or (threads is not None and threads < 1):
            raise ValueError(f"beam and threads must be at least 1, not {beam} and {threads}.")
        self._stored = stored = Stored(DEMO if folder is None else Path(folder).absolute())
        self.source_language: str = stored.manifest["source"]
        self.target_language: str = stored.manifest["target"]
        terms = None if glossary is None else _terms(glossary, (self.source_language, self.target_language))
        self._segmenter = stored.segmenter(Glossary(terms, self.source_language) if terms else None)
        self._subwords = self._segmenter.subwords
        self._beam, self._config, self._fusion = beam, stored.manifest["config"], None
        if (arpa, arpa_weight, length_bonus, graph) != (None, None, None, None):
            from nat_ctc.search.fusion import load_fusion

            self._fusion = load_fusion(self._subwords, arpa, arpa_weight, length_bonus, graph)
        self._head = _head_tables(stored) if head and self._config.get("label_context") else NO_HEAD
        self._engine = _engine(stored, device, threads or cores(), self._head)
        self._workers = Workers(self._engine.workers, self._engine.batch_tokens)
        arpa, graph = (path and Path(path).absolute() for path in (arpa, graph))
        options: dict[str, Any] = {"device": device, "threads": threads, "beam": beam, "arpa": arpa, "graph": graph}
        options |= {"arpa_weight": arpa_weight, "length_bonus": length_bonus, "head": head}
        self._reopening = stored.folder, tuple(options.items()), terms, os.urandom(8)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the model's files again."""
        return _reopen, self._reopening

    def translate(self, texts: Iterable[str]) -> list[str]:
        """One translation for each text, in order. Line feeds inside a text stay where they are."""
        paragraphs = [text.split("\n") for text in _checked(texts)]
        lines = [line for paragraph in paragraphs for line in paragraph]
        found = (best if isinstance(best, str) else best.text for best in self._workers.map(self._best, lines))
        return ["\n".join(islice(found, len(paragraph))) for paragraph in paragraphs]

    def translate_marked(self, runs: Sequence[Marked]) -> list[Marked]:
        """For documents, whose parsers tell text from tags. Each translation holds the tags of its source."""
        _checked(map(unparse, runs))
        return [[best] if isinstance(best, str) else best.marked for best in self._workers.map(self._best, runs)]

    def candidates(self, lines: Iterable[str], nbest: int = 1) -> list[list[Candidate]]:
        """For each line, up to `nbest` translations with their scores, best first."""
        if not 1 <= nbest <= self._beam:
            raise ValueError(f"nbest must be from 1 to the beam, which is {self._beam}, not {nbest}.")
        return self._workers.map(partial(self._candidates, nbest=nbest), _checked(lines))

    @cached_property
    def _vectors(self) -> np.ndarray:
        return unit_vectors(Weights(self._stored.read(WEIGHTS))["embedding.weight"])

    def _join(self, segments: list[Segment], found: list, **options: Any) -> list[Joined]:
        return join(self._segmenter, segments, found, lambda: self._vectors, **options)

    def _run(
        self, lines: Sequence[Line], run: Callable[[np.ndarray], Sequence]
    ) -> Iterable[tuple[list[Segment], list]]:
        """Each line's segments and their results. Only segments of one length share a batch: none is padded."""
        split = self._segmenter.split(lines)
        segments = [segment for line in split for segment in line]
        by_length, results = defaultdict(list), [()] * len(segments)
        for index, segment in enumerate(segments):
            if not is_wordless(self._segmenter, segment):
                by_length[len(segment.ids) + 2].append(index)
        for length, indices in by_length.items():
            size = max(self._engine.batch_tokens // length, 1)
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                tokens = np.array([[BLANK, *segments[index].ids, EOS] for index in batch])
                for index, result in zip(batch, run(tokens), strict=True):
                    results[index] = result
        waiting = iter(results)
        return ((line, list(islice(waiting, len(line)))) for line in split)

    def _best(self, lines: Sequence[Line], alone: bool) -> list[str | Joined]:
        """Most lines have nothing to put back, and are quicker as strings."""
        if self._beam > 1 or self._fusion is not None:
            return [best for _, (best, *_) in self._search(lines, alone)]
        found: list[str | Joined] = []
        for segments, paths in self._run(lines, lambda tokens: self._engine.best_paths(tokens, alone).tolist()):
            parts = list(map(collapse, paths))
            if is_plain(self._segmenter, segments, parts[0]):
                found.append(self._subwords.decode(parts[0]))
                continue
            options = []
            for segment, path, tokens in zip(segments, paths, parts, strict=True):
                origins = token_origins(path, self._config["upsampling"]) if segment.needs_alignment else None
                options.append([Translation(tokens, 0.0, [0.0] * len(tokens), origins)])
            found += self._join(segments, options)
        return found

    @naming_extras()
    def _search(
        self, lines: Sequence[Line], alone: bool, nbest: int = 1, aligned: bool = False
    ) -> list[tuple[list[Segment], list[Joined]]]:
        from nat_ctc.runtime.searching import Search, search_batch

        search = Search(beam=self._beam, nbest=nbest, length_penalty=float(self._fusion is None), fusion=self._fusion)
        run = partial(search_batch, search, self._engine, self._head, self._config["blank_penalty"], alone)
        options = {"nbest": nbest, "length_penalty": search.length_penalty, "aligned": aligned}
        return [(segments, self._join(segments, found, **options)) for segments, found in self._run(lines, run)]

    def _candidates(self, lines: list[str], alone: bool, nbest: int) -> list[list[Candidate]]:
        def candidate(line: str, segments: list[Segment], joined: Joined) -> Candidate:
            texts = [unparse([token.text]) for token in joined.tokens]
            confidences = [math.exp(token.confidence) for token in joined.tokens]
            links = word_links(self._segmenter, line, segments, joined)
            return Candidate("".join(texts), joined.score, texts, confidences, links)

        found = zip(lines, self._search(lines, alone, nbest, aligned=True), strict=True)
        return [[candidate(line, segments, joined) for joined in options] for line, (segments, options) in found]


@lru_cache(maxsize=4)
def _reopen(folder: Path, options: tuple, terms: tuple | None, identity: bytes) -> Translator:
    """Once in each process, since a pool sends the translator with every task."""
    return Translator(folder, **dict(options), glossary=dict(terms or ()))


def _terms(glossary: PathLike | Mapping[str, str], languages: tuple[str, str]) -> tuple[tuple[str, str], ...]:
    if isinstance(glossary, Mapping):
        return tuple(glossary.items())
    from nat_ctc_data_prep.formats import tables

    return tuple(tables.read(Path(glossary), languages))


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("Give a list of texts, not one string: translate([text]).")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"Text {number} is a {type(text).__name__}, not a string.")
        try:
            check_length(len(text.encode()), f"Text {number}")
        except UnicodeEncodeError:
            raise ValueError(f"Text {number} holds half of a surrogate pair, which is no character.") from None
    return texts


def _head_tables(stored: Stored) -> np.ndarray:
    weights = Weights(stored.read(WEIGHTS))
    return tables_of(*(weights[f"{name}.weight"] for name in ("embedding", "label_head.inputs", "label_head.output")))


def _engine(stored: Stored, device: str, threads: int, head: np.ndarray) -> Engine:
    if device == "cpu":
        from nat_ctc.runtime.cpu import CpuEngine

        return CpuEngine(stored, threads, head)
    from nat_ctc.runtime.cuda import TorchEngine

    return TorchEngine(stored, device, threads, head)
