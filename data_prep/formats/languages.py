"""Tell which of a file's labels, such as en-US, English or source, mean which side of the pair."""

import re
from collections.abc import Sequence
from functools import lru_cache

from babel import Locale, UnknownLocaleError

Pair = tuple[str, str]
_ROLES = ("source", "src"), ("target", "tgt", "trg", "translation")


def _parts(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", label.casefold())


@lru_cache(maxsize=256)
def locale_of(label: str) -> Locale | None:
    """The language whose code `label` begins with, if there is one."""
    try:
        return Locale.parse(_parts(label)[0])
    except (UnknownLocaleError, ValueError, IndexError):
        return None


def is_language(label: str, language: str) -> bool:
    """en-US, EN, eng and English are all en; pt is pt_BR, but pt-PT is not."""
    if not (found := _parts(label)) or len(found) > 3:
        return False
    code, *region = _parts(language) or [""]
    names = {code}
    if locale := locale_of(code):
        names |= {name.casefold() for name in (locale.language, locale.english_name, locale.display_name) if name}
    is_code = re.fullmatch(r"[A-Za-z]{3}([-_]\w+)*", label) and getattr(locale_of(label), "language", None) in names
    is_tag = len(found) == 1 or not re.search(r"\w \w|[.!?]", label)  # "English is easy" is a sentence
    agrees = all(ours == theirs for ours, theirs in zip(region, found[1:], strict=False))
    return (found[0] in names or bool(is_code)) and is_tag and agrees


@lru_cache(maxsize=256)
def positions(labels: Sequence[str], languages: Pair) -> tuple[int | None, int | None]:
    """Where each side is among `labels`: under its exact code, else its language, else its role."""
    found: list[int | None] = []
    for language, roles in zip(languages, _ROLES, strict=True):
        matches = (
            [at for at, label in enumerate(labels) if _parts(label) == _parts(language)]
            or [at for at, label in enumerate(labels) if is_language(label, language)]
            or [at for at, label in enumerate(labels) if "".join(_parts(label)).removesuffix("text") in roles]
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
