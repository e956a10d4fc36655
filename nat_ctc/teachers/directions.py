"""Set a Hugging Face model's translation direction, or raise an error if it does not support the language pair."""

import re
from typing import Any, NamedTuple

from nat_ctc_data_prep.formats.languages import is_common_language, match

# As NLLB, M2M-100, mBART, Marian and MADLAD write a language: deu_Latn, __de__, de_DE, >>deu<<, <2de>
_LANGUAGE_TOKEN = re.compile(r"([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})|__(\w{2,3})__|>>(\w+)<<|<2(\w+)>")


class Direction(NamedTuple):
    """The text before each source, and the token with which each translation must start."""

    prompt: str = ""
    first_token: str | None = None


def _token_for(name: str, language: str, tokens: list[str]) -> str:
    """The one token among the model's language `tokens` that stands for `language`."""
    codes = {token: next(filter(None, _LANGUAGE_TOKEN.fullmatch(token).groups())) for token in tokens}  # type: ignore[union-attr]
    exact = [token for token, code in codes.items() if code == language]
    matching = exact or [token for token, code in codes.items() if match(code.removesuffix("_XX"), language)]
    if len(matching) != 1:
        choices = (
            f"several: {', '.join(codes[token] for token in matching)}. Use one as the language" if matching else "none"
        )
        raise ValueError(f"{name} chooses its languages by tokens, and for {language} it has {choices}.")
    return matching[0]


def _check_declared(name: str, tokenizer: Any, languages: tuple[str, str]) -> None:
    """Check a Marian model's declared languages. Each side is a code, codes joined by +, or a group such as mul."""
    declared = [getattr(tokenizer, side, None) or "" for side in ("source_lang", "target_lang")]
    for codes, language in zip(declared, languages, strict=True):
        is_group = not all(code != "mul" and is_common_language(code, ()) for code in codes.split("+"))
        if not is_group and not any(match(code, language) for code in codes.split("+")):
            raise ValueError(f"{name} translates {'-'.join(declared)}, but the data is {'-'.join(languages)}.")


def choose_direction(
    name: str, tokenizer: Any, config: Any, languages: tuple[str, str], prefix: str | None
) -> Direction:
    """Find the model's prompt and first target token for `languages`. The user's `prefix` replaces the prompt.

    If the `tokenizer` has a source language, this also sets it.
    """
    tokens = sorted(filter(_LANGUAGE_TOKEN.fullmatch, {*tokenizer.get_vocab(), *tokenizer.all_special_tokens}))
    if hasattr(tokenizer, "src_lang"):
        source, target = (_token_for(name, language, tokens) for language in languages)
        tokenizer.src_lang = source.strip("_")
        return Direction(prefix or "", target)
    _check_declared(name, tokenizer, languages)
    if prefix is not None:
        return Direction(prefix)
    if targets := [token for token in tokens if token.startswith((">>", "<2"))]:
        return Direction(f"{_token_for(name, languages[1], targets)} ")
    tasks, key = getattr(config, "task_specific_params", None) or {}, "translation_{}_to_{}".format(*languages)
    if key in tasks:
        return Direction(tasks[key].get("prefix", ""))
    if not tasks and getattr(tokenizer, "target_lang", None):
        return Direction()
    listed = f"lists {', '.join(tasks)}, but not {key}" if tasks else "does not say what it translates"
    raise ValueError(
        f"{name} {listed}. To use it anyway, give its prompt as --prefix, or --prefix '' if it needs none."
    )
