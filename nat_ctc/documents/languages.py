"""The language codes that documents declare."""

from functools import lru_cache

from babel import Locale, UnknownLocaleError

from nat_ctc.documents.source import DocumentError

type Languages = tuple[str, str]


@lru_cache(maxsize=256)
def locale_of(code: str) -> Locale | None:
    """The locale of a BCP 47 or POSIX code, or else of its language alone."""
    code = code.strip().replace("-", "_")
    for candidate in (code, code.partition("_")[0]):
        try:
            return Locale.parse(candidate)
        except UnknownLocaleError, ValueError:
            continue
    return None


def bcp47(code: str) -> str:
    return code.replace("_", "-")


def same_language(first: str, second: str) -> bool:
    """Whether two codes are compatible: de-AT matches de, and zh-Hans matches zh_CN, but pt-PT does not match pt_BR."""
    one, other = locale_of(first), locale_of(second)
    if not one or not other:
        return bcp47(first).casefold() == bcp47(second).casefold()
    parts = (one.language, other.language), (one.script, other.script), (one.territory, other.territory)
    return all(ours == theirs for ours, theirs in parts if ours and theirs)


def check_language(declared: str | None, expected: str, side: str, line: int) -> None:
    """Reject a file that declares another language than the model's.

    `side` is "source" or "target", for the message.
    """
    if declared and not same_language(declared, expected):
        cause = f"its {side} language is {declared}, but the model's is {expected}. Use a model for {declared}."
        raise DocumentError(line, cause)
