"""Convert numbers, dates and times to the target language's format, using CLDR's conventions from Babel."""

import re
import unicodedata
from datetime import date, time
from functools import cache
from typing import Any

from nat_ctc.text.markup import MARK
from nat_ctc.text.verbatim import MONTH, SEPARATORS, UNIT

# Ordinal suffixes, which Babel lacks. For a language that is not listed, an ordinal is left unchanged.
_ORDINALS = dict.fromkeys("cs da de et fi hr hu is lv nb no pl sk sl sr tr".split(), ".")
_ORDINALS |= {"es": "º", "fr": "e", "it": "º", "nl": "e", "pt": "º"}
_NUMERAL = re.compile(r"(?<![\d.,:/])[.,]?\d++(?:[.,]\d++)*+(?![:/]\d)")
_SUFFIX = re.compile(rf"(?<=\d)(?:(?P<ordinal>st|nd|rd|th)|{UNIT})$")
# Context that shows a number such as 3.14 to be a version, a section or a time, and not a quantity.
_PRODUCTS = "Android|Angular|Bluetooth|Debian|Django|Firefox|Java|Linux|Node|Python|Ruby|Rust|Ubuntu|Windows|[A-Z]{3,5}"
_CURRENCIES = "USD|EUR|GBP|CHF|JPY|CNY|CZK|AUD|CAD|INR|SEK|Rs"
_LABEL = re.compile(
    r"(?:\b(?i:v|ver|version|release|build|update|patch|section|chapter|chap|article|art|paragraph|clause|rule|annex"
    r"|figure|fig|table|step|item|no|part|page|lesson|exercise|equation|theorem|kapitel|abschnitt)s?\.? ?|§ ?"
    r"|\b(?i:version(?: number)?(?::| is| was)(?: now)?|(?:up|down)grad\w+ (?:from|to)|call|dial|fax|phone|tel)[.:]? "
    rf"|\b(?!(?:{_CURRENCIES}|[A-Z][a-z]+day) )(?:(?<=[\w,] )[A-Z]\w+|[a-z]+[A-Z]\w*|{_PRODUCTS}) "
    r"|[A-Z]{2}/|[a-z]{3}(?:[=~<>!]=|@))"
    r"(?:[\d.]+(?:,| and| or| to) )*$"
)
_QUANTITY = re.compile(
    rf" ?(?:%|°|(?:per ?cent|[mb]illion|trillion|thousand|times|inch(?:es)?|feet|{UNIT}|{_CURRENCIES}"
    r"|(?:point|dollar|euro|pound|cent|(?:kilo|centi|milli)?(?:met(?:re|er)|gram|lit(?:re|er))|mile|ton(?:ne)?|degree"
    r"|second|minute|hour|day|week|month|year|star)s)\b)",
    re.IGNORECASE,
)
_HOUR = re.compile(r"(?:[01]?\d|2[0-4])\.[0-5]\d")
_BEFORE_TIME = re.compile(r"\b(?i:at|until|till|um) $")
_AFTER_TIME = re.compile(r"(?: (?:to|and|until|[-–]) \d\d?\.\d\d)? ?(?:(?i:[ap]\.?m|o'clock|uhr)|GMT|UTC|BST|CET)\b")
_CLOCK = r"(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))?(?::([0-5]\d))?"
_NEXT_WORD_GOES_ON = rf"[a-z\d(]|[A-Z]{{2,4}}\b|\w+day\b|(?:{MONTH}|Eastern|Central|Mountain|Pacific)\b"
_TWELVE_HOUR_TIME = re.compile(
    rf"""{_CLOCK} (?: (?P<link> [ ]?[-–][ ]? | [ ](?:to|and|or|until|till)[ ] ) {_CLOCK} )?
    (?P<tags> [ ]? [{MARK}]++ )? [ \u00a0\u202f]? (?P<half> [ap]\.?m | [AP]\.?M ) (?!\w)
    # The abbreviation's last full stop, unless it also ends the sentence.
    (?: (?<=\.[mM]) \. (?= [{MARK}]*+ (?: [ ]?[,;:)–-] | [ ][{MARK}]*+ (?:{_NEXT_WORD_GOES_ON}) ) ) )?""",
    re.VERBOSE,
)


def digits(span: str) -> str | None:
    """A number without its separators, which differ between languages; None for any other span."""
    bare = "".join([c for c in span if c not in SEPARATORS and c != " "])
    figures = [c for c in bare if c not in "+\u2212%" and unicodedata.category(c) != "Sc"]
    return unicodedata.normalize("NFKC", bare) if "".join(figures).isnumeric() else None


@cache
def _locale(language: str) -> Any:
    from babel import Locale, UnknownLocaleError  # slow to import, and most lines do not need it

    try:
        return Locale.parse(language)
    except UnknownLocaleError, ValueError:
        return None


@cache
def _conversion(languages: tuple[str, str]) -> tuple[re.Pattern[str], dict[int, str]] | None:
    """A pattern for quantities in the source language, and a table from its separators to the target's.

    Returns None if the separators are the same, or a language is unknown.
    """
    from babel.numbers import get_decimal_symbol, get_group_symbol

    if None in (locales := list(map(_locale, languages))):
        return None
    (point, comma), targets = ((get_decimal_symbol(each), get_group_symbol(each)) for each in locales)
    if (point, comma) == targets:
        return None
    whole = rf"(?:[1-9]\d{{0,2}}(?:{re.escape(comma)}\d{{2,3}})*{re.escape(comma)}\d{{3}}|[1-9]\d*|0)?"
    return re.compile(rf"{whole}(?:{re.escape(point)}\d+)?"), dict(zip(map(ord, point + comma), targets, strict=True))


def _is_label(text: str, before: str, after: str) -> bool:
    """Whether a number such as 3.14 is a version, a section or a time."""
    # In ALL-CAPS text, capitals do not indicate a name.
    if len(re.findall("[A-Z]{2,}", around := f"{before} {after}")) > 1 and around.isupper():
        before, after = before.lower(), after.lower()
    if not re.fullmatch(r"\d+\.\d+(?:[-–]\d+\.\d+)?", text) or _QUANTITY.match(after):
        return False
    is_time = _AFTER_TIME.match(after) or (
        _BEFORE_TIME.search(before) and not re.match(r" (?:euro|dollar|pound)", after)
    )
    is_heading = not before.strip() and re.match(r"\.? [A-Z]", after)
    return bool(_LABEL.search(before) or is_heading or (is_time and _HOUR.match(text)))


def number(line: str, start: int, end: int, languages: tuple[str, str]) -> str:
    """The number `line[start:end]` in the target's notation. The words around it tell a quantity from a label."""
    text = line[start:end]
    if text.isdecimal():
        return text
    if suffix := _SUFFIX.search(text):
        ending = _ORDINALS.get(languages[1].split("_")[0], suffix[0]) if suffix["ordinal"] else f" {suffix[0]}"
        text = text[: suffix.start()] + ending
    if not re.search(r"[.,]\d", text) or (conversion := _conversion(languages)) is None:
        return text
    before, after = (side.replace(MARK, "") for side in (line[max(start - 40, 0) : start], line[end : end + 24]))
    if _is_label(text, before, after):
        return text
    quantity, table = conversion

    def convert(found: re.Match[str]) -> str:
        return "0" * (found[0][0] in ".,") + found[0].translate(table) if quantity.fullmatch(found[0]) else found[0]

    return _NUMERAL.sub(convert, text)


def english_date(text: str, language: str) -> str | None:
    """An English date (a day, a month and perhaps a year) in `language`.

    None for an invalid date or an unknown language.
    """
    from babel.dates import format_date, format_skeleton

    [month], [day, *year] = re.findall(MONTH, text.title()), map(int, re.findall(r"\d+", text))
    try:
        when = date(year[0] if year else 2000, "JanFebMarAprMayJunJulAugSepOctNovDec".index(month[:3]) // 3 + 1, day)
    except ValueError:
        return None
    if (locale := _locale(language)) is None:
        return None
    return format_date(when, "long", locale) if year else format_skeleton("MMMMd", when, locale=locale)


def english_time(line: str, start: int, language: str) -> tuple[int, str] | None:
    """If a time such as "7:30 p.m." or "7-9 pm" starts at `start`: where it ends, and the time in `language`.

    Of "7 to 9 pm" it takes only the 7, since the model translates the word between. It never takes a tag.
    """
    if not (found := _TWELVE_HOUR_TIME.match(line, start)):
        return None
    from babel.dates import format_time

    first, link, last = found.group(1, 2, 3), found["link"], found.group(5, 6, 7) if found["link"] else None
    is_worded = bool(link and link.strip().isalpha())
    end = found.start("link") if is_worded else found.start("tags") if found["tags"] else found.end()
    if (locale := _locale(language)) is None or locale.language == "en":
        return end, line[start:end]

    def written(clock: tuple[str, ...], is_pm: bool) -> str:
        hour, minute, second = (int(part or 0) for part in clock)
        when = time(hour % 12 + 12 * is_pm, minute, second)
        return format_time(when, "medium" if clock[2] else "short", locale=locale)

    is_pm = found["half"][0] in "pP"
    if last is None:
        return end, written(first, is_pm)
    opening = written(first, is_pm ^ (int(first[0]) % 12 > int(last[0]) % 12))  # "9 to 5 pm" starts in the morning
    return end, opening if is_worded else opening + link + written(last, is_pm)
