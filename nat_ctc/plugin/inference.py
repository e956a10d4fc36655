"""Run any generator on a batch of lines: split them, hide their verbatim spans, and undo both."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary, data_utils
from torch import Tensor

from nat_ctc.plugin.config import section
from nat_ctc.text.alignment import unit_vectors
from nat_ctc.text.lines import read_lines
from nat_ctc.text.markup import unparse
from nat_ctc.text.subwords import EOS, PAD, Subwords
from nat_ctc.text.translations import Joined, Translation, is_plain, join, word_links

_TOKENS_AT_ONCE = 2048  # or as many segments as the batch has lines
Hypotheses = list[list[dict[str, Any]]]


def protect_input_file(cfg: Any) -> Any:
    """Make `fairseq-interactive --input FILE` read a normalised copy, which lasts as long as the result.

    fairseq opens the file so that a lone carriage return ends a line, which would shift all later ones.
    """
    flags = section(cfg, "interactive")
    if flags is None or not Path(flags.input).is_file() or flags.input == "-":
        return None
    copy = TemporaryFile()  # noqa: SIM115  It has no name, so not even a killed process leaves the text behind.
    copy.writelines(f"{line}\n".encode() for line in read_lines(Path(flags.input)))
    copy.seek(0)
    flags.input = f"/dev/fd/{copy.fileno()}"
    return copy


def rows_of(tokens: Tensor) -> list[list[int]]:
    """Padded sentences as lists, without their `</s>`."""
    return [[symbol for symbol in row if symbol != PAD][:-1] for row in tokens.tolist()]


def hypothesis(translation: Translation) -> dict[str, Any]:
    """As fairseq's generators give them, and with the `sources` that `add_links` reads."""
    return {
        "tokens": torch.tensor([*translation.tokens, EOS]),
        "score": torch.tensor(translation.score),
        # A fresh tensor, since fairseq divides it in place. No frame emits </s>: it is certain.
        "positional_scores": torch.tensor([*translation.confidences, 0.0]),
        "attention": None,
        "alignment": None,
        "sources": translation.sources,
    }


def _translation(found: dict[str, Any]) -> Translation:
    tokens, confidences = found["tokens"][:-1].tolist(), found["positional_scores"][:-1].tolist()
    if (sources := found.get("sources")) is None and isinstance(links := found.get("alignment"), list) and links:
        by_target = {int(target): int(source) for source, target in links}
        sources = [by_target.get(index, 0) for index in range(len(tokens))]
    return Translation(tokens, float(found["score"]), confidences, sources)


def add_links(found: Hypotheses, source_words: list[list[int]], dictionary: Dictionary) -> None:
    """Fill in `alignment`, as pairs of a source and a target word, given the word of each source position."""
    for options, words in zip(found, source_words, strict=True):
        for option in options:
            if option.get("sources") is not None:
                targets = word_numbers(dictionary, option["tokens"][:-1].tolist())
                links = zip(option["sources"], targets, strict=True) if words else ()
                option["alignment"] = sorted({(words[min(at, len(words) - 1)], word) for at, word in links})


def word_numbers(dictionary: Dictionary, ids: list[int]) -> list[int]:
    """For each id, the index of its word in `dictionary.string(ids).split()`."""
    return dictionary.subwords.word_numbers(ids) if hasattr(dictionary, "subwords") else [*range(len(ids))]


def _spelt(subwords: Subwords, joined: Joined) -> dict[str, Any]:
    """A hypothesis whose ids spell a line's translation."""
    rows = [(symbol, token.confidence) for token in joined.tokens for symbol in subwords.ids_of(unparse([token.text]))]
    return hypothesis(Translation([symbol for symbol, _ in rows], joined.score, [confidence for _, confidence in rows]))


def vectors_of(model: Any) -> np.ndarray:
    """What aligns the words of one of our models, or of a teacher."""
    embedding = model.translator.embedding if hasattr(model, "translator") else model.decoder.embed_tokens
    return unit_vectors(embedding.weight.float().numpy(force=True))


def _samples(sources: list[list[int]], like: Tensor, left_pad: bool) -> Iterator[dict[str, Any]]:
    """One long line must not become one huge batch."""
    size = max(len(like), _TOKENS_AT_ONCE // (max(map(len, sources)) + 1))
    for start in range(0, len(sources), size):
        rows = [torch.tensor([*ids, EOS]) for ids in sources[start : start + size]]
        padded = data_utils.collate_tokens(rows, PAD, EOS, left_pad).to(like.device)
        inputs = {"src_tokens": padded, "src_lengths": (padded != PAD).sum(1)}
        yield {"id": torch.arange(len(rows), device=like.device), "net_input": inputs}


def generate_by_segment(
    generate: Callable[[dict[str, Any]], Hypotheses], sample: dict[str, Any], task: Any, generator: Any, model: Any
) -> Hypotheses:
    """A line that is one plain segment keeps the generator's own results."""
    segmenter, tokens = task.segmenter, sample["net_input"]["src_tokens"]
    rows = rows_of(tokens)
    lines = [segmenter.subwords.decode(row) for row in rows]
    split = segmenter.split(lines)
    flat = [segment.ids for segments in split for segment in segments]
    samples = [sample] if flat == rows else _samples(flat, tokens, task.cfg.left_pad_source)
    results, found = chain.from_iterable(map(generate, samples)), []
    # Ours know it from their search, and fairseq's by themselves.
    length_penalty = getattr(generator.search, "length_penalty", None)
    if length_penalty is None:
        length_penalty = generator.len_penalty * generator.normalize_scores
    vectors, wants_links = cache(partial(vectors_of, model)), getattr(generator.flags, "print_alignment", None)
    for line, segments in zip(lines, split, strict=True):
        parts = list(islice(results, len(segments)))
        if not wants_links and all(is_plain(segmenter, segments, each["tokens"][:-1].tolist()) for each in parts[0]):
            found.append(parts[0])
            continue
        translations = [list(map(_translation, part)) for part in parts]
        joined = join(segmenter, segments, translations, vectors, max(map(len, parts)), length_penalty)
        found.append([_spelt(segmenter.subwords, option) for option in joined])
        if wants_links:
            for option, translation in zip(found[-1], joined, strict=True):
                option["alignment"] = word_links(segmenter, line, segments, translation)
    return found
