"""Choose which of a PO message's plural forms translate its msgid and its msgid_plural."""

import re
from functools import lru_cache
from gettext import c2py

from babel.messages.plurals import PLURALS

from nat_ctc_data_prep.formats.languages import parse_label

_HEADER = re.compile(r"nplurals\s*=\s*(\d+)\s*;\s*plural\s*=([^;]+)")
_GETTEXT_DEFAULT = 2, "n != 1"


def _rule(header: str, language: str, form_count: int) -> tuple[int, str]:
    """The number of forms, and the C expression that picks one."""
    if found := _HEADER.search(header):
        return int(found[1]), found[2].strip()
    if header and "INTEGER" not in header:  # a template has nplurals=INTEGER
        raise ValueError(f"its Plural-Forms cannot be read: {header}. Write it as: nplurals=2; plural=n != 1;")
    tag = parse_label(language)
    usual = PLURALS.get(tag.language or "", _GETTEXT_DEFAULT) if tag else _GETTEXT_DEFAULT
    if usual[0] == form_count:
        return usual
    if form_count > 2:
        raise ValueError(f"it has {form_count} plural forms, but no Plural-Forms says which is which. Add that header.")
    return _GETTEXT_DEFAULT


@lru_cache(maxsize=16)
def singular_and_plural(header: str, language: str, form_count: int) -> tuple[int | None, int]:
    """The msgstr indices of the singular and the plural, under the Plural-Forms `header`.

    In a language with one form, the singular is None. The plural is the first form that is used for several numbers
    from 2 to 100. A form for only one number, such as the Arabic dual, often leaves the number out of the text.
    """
    count, expression = _rule(header, language, form_count)
    try:
        singular, *others = map(c2py(expression), range(1, 101))
    except (ValueError, SyntaxError, ZeroDivisionError) as error:
        raise ValueError(f"its Plural-Forms cannot be evaluated ({error}): {expression}") from None
    if not all(0 <= form < count for form in (singular, *others)):
        raise ValueError(f"its Plural-Forms picks a form beyond nplurals={count}: {expression}")
    plural = next((form for form in others if form != singular and others.count(form) > 1), None)
    return (None, others[-1]) if plural is None else (singular, plural)
