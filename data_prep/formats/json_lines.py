"""JSON Lines: `{"translation": {"en": ..., "de": ...}}` as on the Hugging Face hub, or the inner object alone."""

import json
from collections.abc import Iterator
from pathlib import Path

from nat_ctc.text.lines import raw_lines
from nat_ctc_data_prep.formats.labels import is_record_reversed, positions
from nat_ctc_data_prep.formats.languages import Pair


def _pair(line: str, languages: Pair) -> Pair:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}). JSON Lines has one whole object on each line.") from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    if not isinstance(record, dict):
        raise ValueError("not an object. JSON Lines has one on each line.")
    texts = record["translation"] if isinstance(record.get("translation"), dict) else record
    labels, pair = tuple(texts), []
    for language, at in zip(languages, positions(labels, languages), strict=True):
        if at is None:
            raise ValueError(f"it has {', '.join(labels) or 'nothing'}, but no {language}.")
        if not isinstance(text := texts[labels[at]], str | None):
            raise ValueError(f"its {labels[at]} is not a string.")
        pair.append(text or "")
    "".join(pair).encode()  # raises if an escape gave an unpaired surrogate
    source_label = labels[positions(labels, languages)[0] or 0]
    return (pair[1], pair[0]) if is_record_reversed(texts, source_label, languages) else (pair[0], pair[1])


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """Empty lines are skipped."""
    for number, line in enumerate(raw_lines(path), 1):
        try:
            if line.strip():
                yield _pair(line, languages)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
