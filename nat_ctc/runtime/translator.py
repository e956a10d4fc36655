"""`Translator`: raw text in and out."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nat_ctc.machine import cores
from nat_ctc.runtime.engine import Engine
from nat_ctc.runtime.stored import DEMO, Stored
from nat_ctc.search.greedy import collapse
from nat_ctc.text.lines import check_length, normalise
from nat_ctc.text.restoring import is_wordless, restore
from nat_ctc.text.segments import Segment, Segmenter
from nat_ctc.text.subwords import BLANK, EOS, FILE_NAME, Subwords
from nat_ctc.text.translations import Translation, join

PathLike = str | os.PathLike[str]
_TASK_BATCHES = 16  # a worker takes about this many batches of text at a time
_CHARACTERS_A_TOKEN = 4
FUSED_BEAM = 8


class Candidate(NamedTuple):
    """A translation. `tokens` join to its text, and each has its probability in `confidences`."""

    text: str
    score: float
    tokens: list[str]
    confidences: list[float]


class Translator:
    """An exported model; without a `folder`, the bundled English-German demo. Threads may share one.

    `device` is "cpu", "cuda" or "cuda:N". `threads` defaults to all cores. `arpa` is an n-gram model, and
    `graph` an OpenFst file or a word list; docs/language-models.md has those four options.
    """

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
    ) -> None:
        beam = (FUSED_BEAM if arpa or graph else 1) if beam is None else beam
        if beam < 1 or (threads is not None and threads < 1):
            raise ValueError(f"beam and threads must be at least 1, not {beam} and {threads}.")
        stored = Stored(DEMO if folder is None else Path(folder))
        self.source_language: str = stored.facts["source"]
        self.target_language: str = stored.facts["target"]
        self._subwords = Subwords(stored.read(FILE_NAME))
        self._segmenter = Segmenter(self._subwords, self.source_language, stored.facts["placeholders"])
        self._beam, self._blank_penalty, self._fusion = beam, stored.facts["config"]["blank_penalty"], None
        if (arpa, arpa_weight, length_bonus, graph) != (None, None, None, None):
            from nat_ctc.search.fusion import load_fusion

            self._fusion = load_fusion(self._subwords, arpa, arpa_weight, length_bonus, graph)
        self._engine = _engine(stored, device, threads or cores())

    def translate(self, texts: Iterable[str]) -> list[str]:
        """One translation for each text, in order. Line feeds inside a text stay where they are."""
        paragraphs = [text.split("\n") for text in _checked(texts)]
        lines = [line for paragraph in paragraphs for line in paragraph]
        is_greedy = self._beam == 1 and self._fusion is None
        found = iter(self._share(self._greedy if is_greedy else self._searched, lines))
        return ["\n".join(islice(found, len(paragraph))) for paragraph in paragraphs]

    def candidates(self, lines: Iterable[str], nbest: int = 1) -> list[list[Candidate]]:
        """For each line, up to `nbest` translations with their scores, best first."""
        if not 1 <= nbest <= self._beam:
            raise ValueError(f"nbest must be from 1 to the beam, which is {self._beam}, not {nbest}.")
        found = self._share(partial(self._search, nbest=nbest), _checked(lines))
        return [list(map(self._candidate, translations)) for translations in found]

    def _share(self, work: Callable[[list[str], bool], list], lines: list[str]) -> list:
        """Deal out lines of like length, so that each worker's batches are full."""
        workers, characters = self._engine.workers, sum(map(len, lines))
        batch = self._engine.batch_tokens * _CHARACTERS_A_TOKEN
        if len(lines) < 2 or characters < batch // 4:
            return work(lines, True)
        order = sorted(range(len(lines)), key=lambda index: -len(lines[index]))
        tasks, size = [list[str]()], 0
        for index in order:
            # Tasks shrink towards the end, so that the workers finish together.
            if size > min(max(characters // (2 * workers), batch // 4), _TASK_BATCHES * batch):
                tasks.append([])
                characters, size = characters - size, 0
            tasks[-1].append(lines[index])
            size += len(lines[index]) + 1
        results: list = [None] * len(lines)
        with ThreadPoolExecutor(workers) as pool:
            done = (result for part in pool.map(work, tasks, [False] * len(tasks)) for result in part)
            for index, result in zip(order, done, strict=True):
                results[index] = result
        return results

    def _run(self, lines: list[str], run: Callable[[np.ndarray], Sequence]) -> Iterable[tuple[list[Segment], list]]:
        """Each line's segments and their results. Only segments of one length share a batch: none is padded."""
        split = self._segmenter.split([normalise(line) for line in lines])
        segments = [segment for line in split for segment in line]
        by_length, results = defaultdict(list), [None] * len(segments)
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

    def _greedy(self, lines: list[str], alone: bool) -> list[str]:
        texts = []
        for segments, found in self._run(lines, lambda tokens: collapse(self._engine.best_paths(tokens, alone))):
            if len(segments) == 1 and found[0] is not None:
                ids: Sequence[int] = restore(self._segmenter, segments[0], found[0])[0]
            else:
                parts = [[Translation(symbols or (), 0.0, [0.0] * len(symbols or ()))] for symbols in found]
                ids = join(self._segmenter, segments, parts)[0].tokens
            texts.append(self._subwords.decode(ids))
        return texts

    def _search(self, lines: list[str], alone: bool, nbest: int = 1) -> list[list[Translation]]:
        from nat_ctc.runtime.searching import Search, search_batch

        search = Search(beam=self._beam, nbest=nbest, length_penalty=float(self._fusion is None), fusion=self._fusion)
        run = partial(search_batch, search, self._engine, blank_penalty=self._blank_penalty, alone=alone)
        return [join(self._segmenter, *line, nbest, search.length_penalty) for line in self._run(lines, run)]

    def _searched(self, lines: list[str], alone: bool) -> list[str]:
        return [self._subwords.decode(best.tokens) for best, *_ in self._search(lines, alone)]

    def _candidate(self, translation: Translation) -> Candidate:
        spelt = zip(self._subwords.spell(translation.tokens), translation.confidences, strict=True)
        kept = [(token, math.exp(confidence)) for token, confidence in spelt if token]
        tokens = [token if at else token.lstrip() for at, (token, _) in enumerate(kept)]
        return Candidate(self._subwords.decode(translation.tokens), translation.score, tokens, [p for _, p in kept])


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


def _engine(stored: Stored, device: str, threads: int) -> Engine:
    if device == "cpu":
        from nat_ctc.runtime.cpu import CpuEngine

        return CpuEngine(stored, threads)
    if not re.fullmatch(r"cuda(:\d+)?", device):
        raise ValueError(f"The device must be cpu, cuda or cuda:N, not {device}.")
    from nat_ctc.runtime.cuda import TorchEngine

    return TorchEngine(stored, device, threads)
