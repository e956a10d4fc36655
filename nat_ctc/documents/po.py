"""gettext PO and POT files."""

import re
from gettext import c2py

from babel.messages.plurals import get_plural

from nat_ctc.documents.accelerators import split_accelerator, with_accelerator
from nat_ctc.documents.languages import Languages, check_language, locale_of
from nat_ctc.documents.messages import has_choices, translate_message
from nat_ctc.documents.po_file import Entry, read_entries
from nat_ctc.documents.runs import TranslateRun, written
from nat_ctc.documents.source import DocumentError, decode, line_end

_CHARSET = re.compile(rb'^\s?"Content-Type:[^"\n]*?charset=(?!CHARSET)([\w.:-]+)', re.MULTILINE)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?")
_PERCENT_FIELD = re.compile(r"%(?:\([^()]*+\)|\d++\$)?[-+#0']*+[\d*.]*+(?:hh|ll|[hlLjzt])?(?:<PRI\w+>|[A-Za-z%@])?")
_BRACE_FIELD = re.compile(r"\{[^{}]*+\}|[{}]")
_BRACE_FORMATS = {
    "python-brace-format",
    "perl-brace-format",
    "java-format",
    "csharp-format",
    "c++-format",
    "rust-format",
}
_NOT_TEXT = {"translator-credits", "translator_credits"}


def _fields(text: str, flags: list[str]) -> tuple[list[str], list[str]]:
    """The format fields that `msgfmt -c` compares: the positional ones in order, and all of them sorted."""
    formats = {flag for flag in flags if flag.endswith("-format") and not flag.startswith("no-")}
    found = _BRACE_FIELD.findall(text) if formats & _BRACE_FORMATS else []
    found += _PERCENT_FIELD.findall(text) if formats - _BRACE_FORMATS else []
    return [field for field in found if re.match(r"%(?!\(|\d+(\$|$)|%)|\{[:}]", field)], sorted(found)


def _translated(text: str, flags: list[str], translate: TranslateRun) -> str | None:
    """The message's translation, or None if its format fields differ from the source's."""
    label, accelerator = split_accelerator(text)
    run = translate_message(label, translate)
    translation = text if written(run) == label else written(with_accelerator(run, accelerator))
    return translation if _fields(translation, flags) == _fields(text, flags) else None


def _numbers_by_form(plural_forms: str, line: int) -> list[list[int]]:
    """For each plural form, the numbers below 200 that use it."""
    try:
        if not (match := _PLURAL_FORMS.fullmatch(plural_forms)):
            raise ValueError("expected a rule such as nplurals=2; plural=n != 1;")
        form_of = c2py(match[2].strip())
        return [[number for number in range(200) if form_of(number) == form] for form in range(int(match[1]))]
    except (ValueError, SyntaxError, ZeroDivisionError) as error:
        raise DocumentError(line, f"the header's Plural-Forms cannot be read: {error}") from None


def _sources(entry: Entry, numbers_by_form: list[list[int]]) -> list[str]:
    """The source text for each msgstr.

    A singular without the number, such as "One file", cannot be used for a form that also covers 21.
    """
    singular, plural = entry.message.msgid, entry.message.msgid_plural
    if not plural:
        return [singular]
    shows_number = all(sorted(f.findall(singular)) == sorted(f.findall(plural)) for f in (_PERCENT_FIELD, _BRACE_FIELD))
    return [
        singular if numbers == [1] or (1 in numbers and 2 not in numbers and shows_number) else plural
        for numbers in numbers_by_form
    ]


def _get(header: str, name: str) -> str:
    match = re.search(rf"^{name}:(.*)", header, re.MULTILINE | re.IGNORECASE)
    return match[1].strip() if match else ""


def _set(header: str, name: str, value: str) -> str:
    if _get(header, name) == value:
        return header
    new, count = re.subn(rf"^{name}:.*", lambda _: f"{name}: {value}", header, flags=re.MULTILINE | re.IGNORECASE)
    return new if count else f"{header.removesuffix('\n')}\n{name}: {value}\n".lstrip("\n")


def _target_header(header: Entry, entries: list[Entry], target: str) -> str:
    fields = header.message.msgstr
    language, plural_forms = _get(fields, "Language"), _get(fields, "Plural-Forms")
    check_language(language, target, "target", header.line)
    # A template may have the source language's plural rule, so replace it, unless translations already depend on it.
    is_in_use = language or any(any(entry.message.msgstr_plural.values()) for entry in entries)
    if not plural_forms or "INTEGER" in plural_forms or not is_in_use:
        plural_forms = get_plural(locale_of(target) or "en").plural_forms
    return _set(_set(fields, "Language", language or target.replace("-", "_")), "Plural-Forms", plural_forms)


def _fill(entry: Entry, numbers_by_form: list[list[int]], translate: TranslateRun) -> None:
    message = entry.message
    if message.obsolete or message.msgstr or any(message.msgstr_plural.values()):
        return
    if not message.msgid or message.msgid in _NOT_TEXT or has_choices(message.msgid) or not entry.is_exact:
        return
    translations = [_translated(text, message.flags, translate) for text in _sources(entry, numbers_by_form)]
    if all(translations):
        entry.set_translations(list(filter(None, translations)))
        entry.mark_fuzzy()
    elif message.msgid_plural:
        entry.set_translations([""] * len(numbers_by_form))


def _is_header(entry: Entry) -> bool:
    return not (entry.message.msgid or entry.message.msgctxt or entry.message.obsolete)


def translate_file(data: bytes, translate: TranslateRun, languages: Languages) -> bytes:
    charset = _CHARSET.search(data)
    source = decode(data, charset[1].decode() if charset else None)
    entries = read_entries(source.text)
    if not any(map(_is_header, entries)):
        entries = read_entries('msgid ""\nmsgstr ""\n\n'.replace("\n", line_end(source.text)) + source.text)
    header = next(filter(_is_header, entries))
    fields = _target_header(header, entries, languages[1])
    numbers_by_form = _numbers_by_form(_get(fields, "Plural-Forms"), header.line)
    for entry in entries:
        _fill(entry, numbers_by_form, translate)

    def text() -> str:
        return "".join(line for entry in entries for line in entry.lines)

    if not charset or source.encode(text(), "ignore") != source.encode(text(), "replace"):
        fields = _set(fields, "Content-Type", "text/plain; charset=UTF-8")
        source = source if source.byte_order_mark else source._replace(encoding="utf-8")
    if fields != header.message.msgstr:
        header.set_translations([fields])
    return source.encode(text())
