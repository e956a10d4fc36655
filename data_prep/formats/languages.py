"""Tell which of a file's labels, such as en-US, English or source, mean which side of the pair."""

import re
from collections.abc import Sequence
from functools import lru_cache

from babel import Locale, UnknownLocaleError

Pair = tuple[str, str]
_ROLES = ("source", "src"), ("target", "tgt", "trg", "translation")
_FILLERS = "text", "sentence", "segment", "string", "phrase"


def _parts(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", label.casefold())


@lru_cache(maxsize=256)
def locale_of(label: str) -> Locale | None:
    """The language whose code `label` begins with, if there is one."""
    try:
        return Locale.parse(_parts(label)[0])
    except UnknownLocaleError, ValueError, IndexError:
        return None


def is_language(label: str, language: str, speakers: Sequence[str] = ()) -> bool:
    """en-US, EN, eng, text_en, "English (UK)" and, for German `speakers`, Englisch are en. pt-PT is not pt_BR."""
    label = re.sub(r"\(.*\)$", "", label).strip()
    found, (code, *region) = [part for part in _parts(label) if part not in _FILLERS], _parts(language) or [""]
    if not found or len(found) > 3 or (len(found) > 1 and re.search(r"\w \w|[.!?]", label)):  # "English is easy"
        return False
    names = {code}
    if locale := locale_of(code):
        readers = filter(None, map(locale_of, ("en", code, *speakers)))
        names |= {locale.language, *(reader.languages.get(locale.language, code).casefold() for reader in readers)}
    is_code = len(found[0]) == 3 and getattr(locale_of(found[0]), "language", None) in names
    agrees = all(ours == theirs for ours, theirs in zip(region, found[1:], strict=False))
    return (found[0] in names or is_code) and agrees


@lru_cache(maxsize=256)
def positions(labels: Sequence[str], languages: Pair) -> tuple[int | None, int | None]:
    """Where each side is among `labels`: under its exact code, else its language, else its role."""
    found: list[int | None] = []
    for language, roles in zip(languages, _ROLES, strict=True):
        others = [(at, label) for at, label in enumerate(labels) if label.casefold() != "id"]  # seldom Indonesian
        matches = (
            [at for at, label in others if _parts(label) == _parts(language)]
            or [at for at, label in others if is_language(label, language, languages)]
            or [at for at, label in others if "".join(p for p in _parts(label) if p not in _FILLERS) in roles]
            or [at for at, label in enumerate(labels) if is_language(label, language)]
        )
        if len({labels[at] for at in matches}) > 1:
            raise ValueError(f"both {labels[matches[0]]} and {labels[matches[-1]]} are {language}. Give the full code.")
        if len(matches) > 1:
            raise ValueError(f"{labels[matches[0]]} is there twice. Keep one.")
        found.append(matches[0] if matches else None)
    if found[0] is not None and found[0] == found[1]:
        raise ValueError(f"{labels[found[0]]} could be {languages[0]} or {languages[1]}. Give it its full code.")
    return found[0], found[1]


def is_reversed(source: str | None, target: str | None, languages: Pair) -> bool:
    """Whether a file that declares these languages, where it does, runs the other way."""
    for reverse in (False, True):
        wanted = languages[::-1] if reverse else languages
        if all(
            not label or is_language(label, language) for label, language in zip((source, target), wanted, strict=True)
        ):
            return reverse
    raise ValueError(
        f"it is {source or '?'} to {target or '?'}, not {languages[0]} to {languages[1]}. Check -s and -t."
    )
