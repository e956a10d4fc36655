"""Match the language codes and names in a file with those that the user gave. langcodes applies BCP 47 and CLDR."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache

from babel import Locale, UnknownLocaleError
from langcodes import Language

Pair = tuple[str, str]
_POSIX_LOCALE = re.compile(r"([a-z0-9_-]+)(?:\.(?:utf|iso|euc|koi|cp|gb|big)[\w-]*)?(?:@(\w+))?")
_SCRIPT_MODIFIERS = {"latin": "Latn", "latn": "Latn", "cyrillic": "Cyrl", "cyrl": "Cyrl", "devanagari": "Deva"}
_WINDOWS_CODES = {"zh-chs": "zh-Hans", "zh-cht": "zh-Hant"}


class Match(IntEnum):
    """How well a label matches a language. The examples are labels for zh_CN."""

    NONE = 0  # zh-TW
    LANGUAGE = 1  # zh
    SCRIPT_AND_REGION = 2  # zh-Hans
    ALIAS = 3  # zho-CN
    EXACT = 4  # ZH-cn


def words(label: str) -> list[str]:
    """The lower-case words of a label, without punctuation."""
    return [word for word in re.split(r"[\s!-/:-@\[-`{-~（）]+", label.casefold()) if word]


@lru_cache(maxsize=1024)
def parse_code(code: str) -> Language | None:
    """The tag for a BCP 47 code or a POSIX locale, such as sr_RS.UTF-8@latin."""
    if not (found := _POSIX_LOCALE.fullmatch(code.strip().lower())):
        return None
    text, modifier = found[1].replace("_", "-"), found[2] or ""
    try:
        tag = Language.get(_WINDOWS_CODES.get(text, text))
    except ValueError:
        return None
    if not tag.language or not tag.is_valid():
        return None
    script = next((script for name, script in _SCRIPT_MODIFIERS.items() if modifier.endswith(name)), None)
    return tag.update_dict({"script": script}) if script else tag


@lru_cache(maxsize=64)
def _locale(code: str) -> Locale | None:
    try:
        return Locale.parse(tag.prefer_macrolanguage().language) if (tag := parse_code(code)) else None
    except UnknownLocaleError, ValueError:
        return None


def _by_name(names: Mapping[str, str]) -> dict[str, str]:
    return {" ".join(words(name)): code for code, name in names.items()}


@lru_cache(maxsize=64)
def _names(name_languages: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """Two maps from names to codes: one of languages, and one of scripts and regions.

    The names are those in English and in each of `name_languages`.
    """
    languages: dict[str, str] = {}
    subtags: dict[str, str] = {}
    for locale in filter(None, map(_locale, (*name_languages, "en"))):
        languages |= _by_name(locale.languages)
        subtags |= _by_name(locale.scripts) | _by_name(locale.territories)
    return languages, subtags


def parse_label(label: str, name_languages: tuple[str, ...] = ()) -> Language | None:
    """The tag for a code, or for a name such as "Chinese (Traditional)" in English or in one of `name_languages`."""
    languages, subtags = _names(name_languages)
    if code := languages.get(" ".join(words(label))):
        return parse_code(code)
    if tag := parse_code(label):
        return tag
    name, *qualifiers = (" ".join(words(part)) for part in re.split(r"[(（,_-]", label))
    if len(qualifiers) > 2 or re.search(r"[.,!?]", re.sub(r"[(（].*[)）]", "", label)):
        return None
    if any(" " in qualifier for qualifier in qualifiers) and not label.rstrip().endswith((")", "）")):
        return None  # ordinary text, such as "English - as we know"
    if not (tag := parse_code(languages.get(name, name))):
        return None
    for qualifier in qualifiers:  # one that is neither a script nor a region is ignored, as in en_raw
        if narrower := parse_code(f"{tag}-{subtags.get(qualifier, qualifier)}"):
            tag = tag.update_dict({"script": narrower.script, "territory": narrower.territory})
    return tag


def is_common_language(label: str, name_languages: tuple[str, ...]) -> bool:
    """Whether CLDR has a locale for it.

    That excludes three-letter words, such as "raw", that are rare languages' codes.
    """
    tag = parse_label(label, name_languages)
    return tag is not None and _locale(str(tag)) is not None


def _base(tag: Language) -> str | None:
    """The language to compare by. Mandarin counts as "zh" and Bokmål as "no", as files use these interchangeably."""
    language = tag.prefer_macrolanguage().language
    return "no" if language == "nb" else language


@lru_cache(maxsize=1024)
def match(label: str, language: str, name_languages: tuple[str, ...] = ()) -> Match:
    """How well `label` matches `language`. If either has no script or region, it matches every script and region."""
    if words(label) == words(language):
        return Match.EXACT
    found, wanted = parse_label(label, (language, *name_languages)), parse_label(language)
    if found is None or wanted is None or _base(found) != _base(wanted):
        return Match.NONE
    if found.variants and wanted.variants and found.variants != wanted.variants:
        return Match.NONE
    if found == wanted and parse_code(label):
        return Match.ALIAS
    if not all(tag.script or tag.territory for tag in (found, wanted)):
        return Match.LANGUAGE
    if found.territory and wanted.territory and found.territory != wanted.territory:
        return Match.NONE
    return Match.SCRIPT_AND_REGION if found.maximize().script == wanted.maximize().script else Match.NONE


def is_reversed(source: str | None, target: str | None, languages: Pair) -> bool:
    """Whether a file's declared `source` and `target`, either of which may be None, are `languages` in reverse."""

    def fit(wanted: Pair) -> int:
        matches = [match(label, language) for label, language in zip((source, target), wanted, strict=True) if label]
        return sum(matches) if all(matches) else -1

    forward, backward = fit(languages), fit((languages[1], languages[0]))
    if forward < 0 and backward < 0:
        raise ValueError(
            f"it is {source or '?'} to {target or '?'}, not {languages[0]} to {languages[1]}. Check -s and -t."
        )
    return backward > forward
