"""JSON Lines: `{"translation": {"en": ..., "de": ...}}` as on the Hugging Face hub, or the inner object alone."""

import json
from collections.abc import Iterator
from pathlib import Path

from nat_ctc.text.lines import raw_lines
from nat_ctc_data_prep.formats.languages import Pair, is_language, is_reversed, positions

_DECLARING = ("source_lang", "source_language", "src_lang"), ("target_lang", "target_language", "tgt_lang")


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
    "".join(pair).encode()  # an escape can spell half of a surrogate pair
    declared = [next((texts[key] for key in keys if isinstance(texts.get(key), str)), None) for keys in _DECLARING]
    by_role = any(declared) and not is_language(labels[positions(labels, languages)[0] or 0], languages[0], languages)
    return (pair[1], pair[0]) if by_role and is_reversed(declared[0], declared[1], languages) else (pair[0], pair[1])


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """Empty lines are skipped."""
    for number, line in enumerate(raw_lines(path), 1):
        try:
            if line.strip():
                yield _pair(line, languages)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
