"""Find which of a file's column names or keys, such as en-US, English or source, is which side of the pair."""

import re
from collections.abc import Mapping
from functools import lru_cache

from nat_ctc_data_prep.formats.languages import Match, Pair, is_common_language, is_reversed, match, words

_PLAIN_ROLES = words("source src"), words("target tgt trg")
_SOURCE_WORDS = """
    source src original orig input msgid sourcetext originaltext term sourceterm begriff
    quelle quelltext quellsprache ausgangstext ausgangssprache eingabe
    entrée origine originale origen fuente entrada origem fonte sorgente bron brontekst origineel
    källa källtext kilde lähde źródło oryginał zdroj originál forrás eredeti sursă kaynak orijinal
    источник оригинал исходный джерело оригінал 原文 源文 源文本 원문 المصدر מקור
"""
_TARGET_WORDS = """
    target tgt trg translation translated output msgstr targettext targetterm
    ziel zieltext zielsprache übersetzung uebersetzung ausgabe
    cible traduction sortie destino traducción salida alvo tradução saída traduzione destinazione
    doel doeltekst vertaling mål måltext översättning oversættelse oversettelse käännös kohde
    cel tłumaczenie przekład cíl překlad cél fordítás țintă traducere hedef çeviri
    перевод переклад 译文 譯文 訳文 翻译 翻譯 翻訳 번역 번역문 الترجمة الهدف תרגום
"""
_ROLES = frozenset(words(_SOURCE_WORDS)), frozenset(words(_TARGET_WORDS))
ROLE_WORDS = _ROLES[0] | _ROLES[1]
FILLERS = frozenset(words("text sentence segment string phrase satz texte texto testo tekst текст"))
_LANGUAGE_KEYS = ("source_lang", "source_language", "src_lang"), ("target_lang", "target_language", "tgt_lang")


def _language_part(label: str) -> str:
    """Gives en for text_en, and German for "Source (German)"."""
    rest = re.sub(r"[^\W_]+", lambda word: "" if word[0].casefold() in FILLERS | ROLE_WORDS else word[0], label)
    rest = re.sub(r"\(\s*\)", "", rest).strip(" _-:")
    return rest[1:-1] if rest.startswith(("(", "[")) and rest.endswith((")", "]")) else rest


@lru_cache(maxsize=1024)
def language_match(label: str, language: str, name_languages: tuple[str, ...]) -> Match:
    """How well `label` matches `language`. A label with extra words, such as text_en, matches less than a plain one."""
    part = _language_part(label)
    if words(part) == words(label) or words(label) == words(language):
        return match(label, language, name_languages)
    return min(match(part, language, name_languages), Match.SCRIPT_AND_REGION) if part else Match.NONE


def _role(label: str, languages: Pair) -> str:
    """The label's word that could name a role, such as "source". "Source (French)" gives "", as it names a language."""
    name, _, remark = label.partition("(")
    if remark and is_common_language(remark.strip().removesuffix(")"), languages):
        return ""
    return "".join(word for word in words(name) if word not in FILLERS)


@lru_cache(maxsize=256)
def candidates(labels: tuple[str, ...], languages: Pair) -> tuple[list[int], list[int]]:
    """For each side, the indices of the labels that best match its language, or else of those that name its role."""
    roles = [_role(label, languages) for label in labels]
    # If there are columns named source and target, a column such as "original" is not one of the two sides.
    role_words = _PLAIN_ROLES if all(set(roles) & set(plain) for plain in _PLAIN_ROLES) else _ROLES
    # "id" is more often an identifier than Indonesian.
    ids = [at for at, label in enumerate(labels) if set(words(label)) - ROLE_WORDS == {"id"}]
    found = []
    for language, names in zip(languages, role_words, strict=True):
        matches = [language_match(label, language, languages) for label in labels]
        best = max((fit for at, fit in enumerate(matches) if at not in ids), default=Match.NONE)
        found.append(
            [at for at, fit in enumerate(matches) if fit and fit == best and at not in ids]
            or [at for at, role in enumerate(roles) if role in names]
            or [at for at in ids if matches[at]]
        )
    return found[0], found[1]


@lru_cache(maxsize=256)
def positions(labels: tuple[str, ...], languages: Pair) -> tuple[int | None, int | None]:
    """The index of each side in `labels`, or None. Two labels for one side, or one label for both, is an error."""
    found: list[int | None] = []
    for language, matches in zip(languages, candidates(labels, languages), strict=True):
        if len(names := list(dict.fromkeys(labels[at] for at in matches))) > 1:
            remedy = "Give the full code." if language_match(names[0], language, languages) else "Rename one."
            raise ValueError(f"both {names[0]} and {names[-1]} are {language}. {remedy}")
        if len(matches) > 1:
            raise ValueError(f"{labels[matches[0]]} appears twice. Keep one.")
        found.append(matches[0] if matches else None)
    if found[0] is not None and found[0] == found[1]:
        raise ValueError(f"{labels[found[0]]} could be {languages[0]} or {languages[1]}. Give it its full code.")
    return found[0], found[1]


def declares_languages(labels: tuple[str, ...]) -> bool:
    """Whether a label such as source_lang is among these."""
    return any(key in labels for keys in _LANGUAGE_KEYS for key in keys)


def is_record_reversed(record: Mapping[str, object], source_label: str, languages: Pair) -> bool:
    """Whether the texts are labelled by role, and fields such as source_lang give the opposite direction."""
    source, target = (
        next((value for key in keys if isinstance(value := record.get(key), str)), None) for keys in _LANGUAGE_KEYS
    )
    if not (source or target) or language_match(source_label, languages[0], languages):
        return False
    return is_reversed(source, target, languages)
