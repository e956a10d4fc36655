"""Run any generator on a batch of lines: split them, hide their verbatim spans, and undo both."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import torch
from fairseq.data import Dictionary, data_utils
from omegaconf import DictConfig
from torch import Tensor

from nat_ctc.text.lines import read_lines
from nat_ctc.text.restoring import is_wordless, restore
from nat_ctc.text.segments import Segment, Segmenter
from nat_ctc.text.subwords import EOS, PAD, PLACEHOLDERS
from nat_ctc.text.translations import Translation, join

_TOKENS_AT_ONCE = 2048  # or as many segments as the batch has lines
Hypotheses = list[list[dict[str, Any]]]


def protect_input_file(cfg: Any) -> Any:
    """Make `fairseq-interactive --input FILE` read a normalised copy, which lasts as long as the result.

    fairseq opens the file so that a lone carriage return ends a line, which would shift all later ones.
    """
    flags = getattr(cfg._get_root(), "interactive", None) if isinstance(cfg, DictConfig) else None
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


def _source_words(segmenter: Segmenter, segments: list[Segment], line: str) -> list[int]:
    ids: list[int] = []
    ends = []
    for segment in segments:
        spelt, indices = restore(segmenter, segment, segment.ids)
        last = {index: len(ids) + at for at, index in enumerate(indices)}
        ends += [last[index] for index in range(len(segment.ids))]
        ids += spelt
    words, last_word = segmenter.subwords.word_numbers(ids), len(line.split()) - 1
    return [min(words[end], last_word) for end in ends]


def _samples(sources: list[list[int]], like: Tensor, left_pad: bool) -> Iterator[dict[str, Any]]:
    """One long line must not become one huge batch."""
    size = max(len(like), _TOKENS_AT_ONCE // (max(map(len, sources)) + 1))
    for start in range(0, len(sources), size):
        rows = [torch.tensor([*ids, EOS]) for ids in sources[start : start + size]]
        padded = data_utils.collate_tokens(rows, PAD, EOS, left_pad).to(like.device)
        inputs = {"src_tokens": padded, "src_lengths": (padded != PAD).sum(1)}
        yield {"id": torch.arange(len(rows), device=like.device), "net_input": inputs}


def generate_by_segment(
    generate: Callable[[dict[str, Any]], Hypotheses], sample: dict[str, Any], task: Any, generator: Any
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
    for segments in split:
        parts = list(islice(results, len(segments)))
        emitted = (symbol for option in parts[0] for symbol in option["tokens"].tolist())
        is_plain = len(segments) == 1 and not segments[0].spans and not is_wordless(segmenter, segments[0])
        if is_plain and set(PLACEHOLDERS).isdisjoint(emitted):
            found.append(parts[0])
        else:
            translations = [list(map(_translation, part)) for part in parts]
            joined = join(segmenter, segments, translations, max(map(len, parts)), length_penalty)
            found.append(list(map(hypothesis, joined)))
    if getattr(generator.flags, "print_alignment", None):
        words = [_source_words(segmenter, segments, line) for segments, line in zip(split, lines, strict=True)]
        add_links(found, words, task.tgt_dict)
    return found
