"""Find what a translation must keep as it is: numbers, addresses, format fields, emoji, unseen scripts."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

Range = tuple[int, int]

# In the copy of a line that the patterns read, these stand for a letter and a sign that the model cannot read.
_LETTER, _SIGN = "\ue000", "\ue001"
_HINT = re.compile(r"[^A-Za-z !\"'(),.:;?-]|\.[a-z]{2}|mailto:")  # no span is without one
_SEPARATORS = ".,:/'\u00a0\u2009\u202f\u2013-"
# Any other word after a stop is more likely a sentence that lacks its space.
_ENDINGS = (
    "[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|online|shop|blog|news"
    "|txt|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|ya?ml|toml|ini|cfg|conf|log|html?|css|php|java|cpp|exe|dll|zip|tar"
    "|png|jpe?g|gif|svg|wav|mp[34]"
)
_KINDS = {
    "URL": r"""(?<![\p{Cased}\d]) (?i: [a-z][a-z0-9+]{0,30}:// | www\. | mailto: )
        (?: [^\s<>\p{P}\p{Han}\p{Hiragana}\p{Katakana}] | [/#%&@*_-]
          | \([^\s()]*+\) | [.,:;?!'\[\]]++(?=[\w/#%&=+@~*$(-]) )++""",
    "e-mail address": r"""(?<![\p{Cased}\d\ue000._%+-]) (?<!\p{Cased}') (?: [\p{Cased}\d\ue000._%+-]++ '? )++
        @ (?: \.? [\p{Cased}\d\ue000-]++ )++""",
    "domain or file": rf"""(?<![\p{{Cased}}\d._-]) (?: [\p{{Cased}}\d_-]++ \. )+ (?: {_ENDINGS} | [a-z]++(?=/) )
        (?![\p{{Cased}}\d]) (?: (?::\d++)? / (?: [\p{{Cased}}\d_/#%&=~+@-] | [.,?:](?=[\w+-]) )*+ )?""",
    "handle or hashtag": r"(?<![\w@#]) [@#] [\p{Cased}_] [\p{Cased}\d_]*+",
    "percent field": r"""(?: (?<!\d) | (?=%[sd]\b) ) % (?: [A-Za-z_]{2,40} % (?![A-Za-z]\b) | % | \d{1,2} (?![\w$.])
        | (?: \d+\$ | \([\w.]+\) )? [-+#0]? (?:\*|\d{0,3}) (?:\.(?:\*|\d{1,3}))? (?:hh|h|ll|l|z)? [A-Za-z@] )
        (?: [:/.-] (?=%[A-Za-z]) )?""",
    "brace field": r"""[%$]? \{ (?! \s* (?:\p{Cased}++[ ]){2} \p{Cased} ) (?: [^{}] | \{[^{}]{0,80}+\} ){0,80}+ \}
        | (?<!\w) \$ [A-Za-z_] [A-Za-z\d_]*+""",
    "markup": r"""</? [A-Za-z][\w:.-]{0,40}+ (?: \s++ [\w:-]++ = [^<>]{0,300}+ | \s*+ /? ) >
        | & \#? [A-Za-z\d]{2,10} ;""",
    "emoji": r"\p{Regional_Indicator}{1,2} | (?= \p{Extended_Pictographic} | [\d#*]\ufe0f?\u20e3 ) \X",
    "UUID": r"\b \p{Hex}{8} (?: -\p{Hex}{4} ){3} -\p{Hex}{12} \b",
    "number": rf"""(?: (?<![^\s(\[{{=:]) [-+\u2212\u2013] )? \p{{Sc}}? (?: (?<![\w.)]) \. )?
        \p{{N}}++ (?: (?: [{_SEPARATORS}] | [eE^][-+\u2212]? ) \p{{N}}++ )*+
        (?: %(?![a-z]) | \p{{Sc}} | \p{{Cased}}++ \d [\p{{Cased}}\d]*+ )?""",
    "code such as A320": r"(?<![\p{Cased}\d]) \p{Cased}++ \d [\p{Cased}\d]*+ (?: \.\d++ )*+",
    "unseen letters": r"""(?<!\p{Cased}) \p{Cased}*+ \ue000
        (?: [\p{Cased}\p{M}\p{Lm}\p{Cf}\ue000\ue001] | [ ](?=\ue000) )*+""",
    "unseen sign": r"\ue001 \p{M}*+",
}


@cache
def _pattern() -> Any:
    import regex  # slow to import, and most lines do not need it

    return regex.compile("|".join(_KINDS.values()), regex.VERBOSE)


def digits(span: str) -> str | None:
    """A number without its separators, which differ between languages; None for any other span."""
    bare = "".join(c for c in span if c not in _SEPARATORS)
    figures = [c for c in bare if c not in "+\u2212" and unicodedata.category(c) != "Sc"]
    return unicodedata.normalize("NFKC", bare) if "".join(figures).removesuffix("%").isnumeric() else None


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


class Verbatim:
    """The spans of a line, for a model that can read these `pieces`."""

    def __init__(self, pieces: Iterable[str]) -> None:
        pieces = list(pieces)
        self._characters = set("".join(pieces))
        # A stray letter in the corpus gets a piece, but only a script in real use gets longer ones.
        self._scripts = set(map(_script, set("".join(piece for piece in pieces if len(piece) > 1))))
        self._shadows: dict[str, str] = {}

    def _shadow(self, character: str) -> str:
        if character not in self._shadows:
            self._shadows[character] = self._classify(character)
        return self._shadows[character]

    def _classify(self, character: str) -> str:
        category, has_piece = unicodedata.category(character), character in self._characters
        if character.isascii() or category[0] in "NZ" or category in ("Lm", "Cf"):
            return character
        if category[0] not in "LM":
            return character if has_piece or (category != "Co" and _pattern().match(character)) else _SIGN
        # An alphabet is small, so a letter without a piece was never seen. A rare ideograph was, as bytes.
        is_seen = _script(character) in self._scripts and (has_piece or category == "Lo")
        return character if is_seen or _script(character) in ("VARIATION", "COMBINING") else _LETTER

    def spans(self, line: str) -> list[Range]:
        """Where each starts and ends, in order. Spans that touch are one."""
        if not _HINT.search(line):
            return []
        found: list[Range] = []
        for match in _pattern().finditer(line if line.isascii() else "".join(map(self._shadow, line))):
            start, end = match.span()
            found.append((found.pop()[0] if found and found[-1][1] == start else start, end))
        return found
