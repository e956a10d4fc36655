"""Find what the model should not translate: numbers, addresses, format fields, identifiers, signs, unseen scripts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any

type Range = tuple[int, int]


class Kind(Enum):
    """What a span is. `_PATTERNS` finds all but the last two."""

    DATE = auto()
    ADDRESS = auto()
    FIELD = auto()
    EMOJI = auto()
    CODE = auto()
    NUMBER = auto()
    NAME = auto()
    FOREIGN = auto()
    SIGN = auto()
    TAG = auto()
    TERM = auto()


# In the copy of a line that the patterns read, these stand for a letter and a sign that the model cannot read.
_LETTER, _SIGN = "\ue000", "\ue001"
# No span is without one of these.
HINT = re.compile(
    r"[^a-z !\"'(),.:;?‘’“”„–—-](?:(?<![A-Z])|[A-Z]|(?<=[a-z].))|\.[A-Za-z]{2}|mailto:|-(?<!\w-)[-a-z]|\(\)"
)
SEPARATORS = ".,:/'\u00a0\u2009\u202f\u2013-"
MONTH = (
    "Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?|Oct(?:ober)?"
    "|Nov(?:ember)?|Dec(?:ember)?"
)
UNIT = "[kcmn]m|[kmµ]?g|[mc]?l|[kMG]Wh?|[kMG]?Hz|[kKMGT]B|mph|ms"
_DAY = r"\d{1,2}+ (?:st|nd|rd|th)?+"
# Any other word after a stop is more likely a sentence that lacks its space.
_ENDINGS = (
    "com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|online|shop|blog|news"
    "|txt|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|ya?ml|toml|ini|cfg|conf|log|html?|css|php|java|cpp|exe|dll|zip|tar"
    "|png|jpe?g|gif|svg|wav|mp[34]"
)
_PATTERNS = {
    Kind.DATE: [
        rf"""(?<![\w.,:/\u2013-]) (?: (?:{MONTH})\.?[ ]{_DAY} | {_DAY}[ ](?:of[ ])?(?:{MONTH}) )
        (?: ,?[ ][12]\d{{3}} )? (?! \w | [{SEPARATORS}]\d | [ ]?% )"""
    ],
    Kind.ADDRESS: [
        r"""(?<![\p{Cased}\d]) (?i: [a-z][a-z0-9+]{0,30}:// | www\. | mailto: )  # a URL
        (?: [^\s<>\p{P}\p{Han}\p{Hiragana}\p{Katakana}] | [/#%&@*_-]
          | \([^\s()]*+\) | [.,:;?!'\[\]]++(?=[\w/#%&=+@~*$(-]) )++""",
        r"""(?<![\p{Cased}\d\ue000._%+-]) (?<!\p{Cased}') (?: [\p{Cased}\d\ue000._%+-]{1,64}+ '? ){1,4}+  # e-mail
        @ (?: \.? [\p{Cased}\d\ue000-]++ )++""",
        r"""(?<![\w/\\.~-]) (?: (?: ~ | \.{1,2} )? / (?=[\p{Cased}.]) | [A-Za-z]:\\ | \\\\  # a path
          | (?= [\w.-]{1,64}+ (?: \\\w | (?: /[\w.-]{0,64}\w(?=/) ){0,16}+ /[\w-]{1,64}+ \.[A-Za-z] ) ) )
        (?: [\w/\\~+@-] | \.(?=[\w/\\.]) )++""",
        rf"""(?<![\p{{Cased}}\d._-]) (?: [\p{{Cased}}\d_-]++ \. ){{1,16}}  # a domain or a file
        (?: [a-z]{{2}} | (?<=\p{{Lu}}{{3}}\.)[A-Z]{{2}} | (?i:{_ENDINGS}) | [a-z]++(?=/) )
        (?![\p{{Cased}}\d]) (?: (?::\d++)? / (?: [\p{{Cased}}\d_/#%&=~+@-] | [.,?:](?=[\w+-]) )*+ )?""",
        r"(?<![\w@#]) [@#] [\p{Cased}_] [\p{Cased}\d_]*+",  # a handle or a hashtag
    ],
    Kind.FIELD: [
        r"""(?: (?<!\d) | (?=%[sd]\b) ) % (?: [A-Za-z_]{2,40} % (?![A-Za-z]\b) | % | \d{1,2} (?![\w$.]) | [A-Z]{3,}+
        | (?: \d+\$ | \([\w.]+\) )? [-+#0]? (?:\*|\d{0,3}) (?:\.(?:\*|\d{1,3}))? (?:hh|h|ll|l|z)? [A-Za-z@] )
        (?: [:/.-] (?=%[A-Za-z]) )?""",
        r"""[%$]? \{ (?! \s* (?:\p{Cased}++[ ]){2} \p{Cased} ) (?: [^{}\v\f\r] | \{[^{}\v\f\r]{0,80}+\} ){0,80}+ \}
        | (?<!\w) \$ [A-Za-z_] [A-Za-z\d_]*+""",
        r"& \#? [A-Za-z\d]{2,10} ; | \\[nrt]",  # an entity or an escape
    ],
    Kind.EMOJI: [r"\p{Regional_Indicator}{1,2} | (?= \p{Extended_Pictographic} | [\d#*]\ufe0f?\u20e3 ) \X"],
    Kind.CODE: [
        r"\b \p{Hex}{8} (?: -\p{Hex}{4} ){3} -\p{Hex}{12} \b",  # a UUID
        r"(?<![\p{Cased}\d]) \p{Cased}++ \d [\p{Cased}\d_]*+ (?: \.\d++ )*+",  # A320
        r"(?<![\w-]) --? [a-z] (?: [\w-]*+ (?<=--[\w-]*) | (?![\w']) )",  # a flag
        r"(?<![\w.]) (?: \w{1,64}+ \. ){0,8}+ [A-Za-z_]\w{0,64}+ \(\)",  # a call
        r"(?<!\w) _*+ [\p{Cased}\d]++ (?: _++ [\p{Cased}\d]++ )++ _*+",  # snake_case
    ],
    Kind.NUMBER: [
        rf"""(?: (?<![^\s(\[{{=:]) [-+\u2212\u2013] )? (?: \p{{Sc}}[ ]? | \(\d{{2,5}}\)[ ](?=\d{{3}}) )?
        (?: (?<![\w.)]) \. )? \p{{N}}++ (?: (?: [{SEPARATORS}] | [eE^][-+\u2212]? | [ ]\(\d++\)[ ] ) \p{{N}}++ )*+
        (?: %(?![a-z]) | [ \u00a0\u202f]? (?: [%‰]|\p{{Sc}} ) (?![\w({{]) | [ \u00a0\u202f]? °(?:[CF]\b)?
          | \p{{Cased}}++ \d [\p{{Cased}}\d]*+ | (?: st|nd|rd|th | {UNIT} | p[xt] | \p{{Lu}}{{1,3}} ) \b )?"""
    ],
    Kind.NAME: [
        r"(?<![\p{Cased}\d]) (?: \p{Lu}*+ \p{Ll}++ \p{Lu} | \p{Lu}++ & \p{Lu} ) [\p{Cased}\d]*+",  # CloudSync, AT&T
        r"(?<!\w) [CF] (?: \+\+ | \# )",
    ],
    Kind.FOREIGN: [
        r"(?<!\p{Cased}) \p{Cased}*+ \ue000 (?: [\p{Cased}\p{M}\p{Lm}\p{Cf}\ue000\ue001] | [ ](?=\ue000) )*+"
    ],
    Kind.SIGN: [r"(?!´) [\ue001#%&*/@\[\]\\_{}§\p{S}] \p{M}*+"],
}
# Most of a line is words in lower case. No span starts in one, so the search jumps over them.
_SKIP = r"(?<![^ ]) (?: [a-z]++ ,? [ ] )++ (*SKIP)(*FAIL)"


@cache
def _pattern() -> Any:
    import regex  # slow to import, and most lines do not need it

    groups = (f"(?P<{kind.name}>{'\n|'.join(options)}\n)" for kind, options in _PATTERNS.items())
    return regex.compile("|".join([_SKIP, *groups]), regex.VERBOSE)


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


class Verbatim(dict[int, str]):
    """The spans of a line, for a model that can read these `pieces`. As a table, it marks what the model cannot."""

    def __init__(self, pieces: Iterable[str] = ()) -> None:
        pieces = list(pieces)
        self._characters = set("".join(pieces))
        # A stray letter in the corpus gets a piece, but only a script in real use gets longer ones.
        self._scripts = set(map(_script, set("".join(piece for piece in pieces if len(piece) > 1))))

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._classify(chr(code)))

    def _classify(self, character: str) -> str:
        category, has_piece = unicodedata.category(character), character in self._characters
        if character.isascii() or category[0] in "NZS" or category in ("Lm", "Cf"):
            return character
        if category[0] not in "LM":
            return character if has_piece or (category != "Co" and _pattern().match(character)) else _SIGN
        # An alphabet is small, so a letter without a piece was never seen. A rare ideograph was, as bytes.
        is_seen = _script(character) in self._scripts and (has_piece or category == "Lo")
        return character if is_seen or _script(character) in ("VARIATION", "COMBINING") else _LETTER

    def find(self, line: str) -> Iterator[tuple[int, int, Kind]]:
        """Where each span starts and ends, and its kind, in order."""
        for match in _pattern().finditer(line if line.isascii() else line.translate(self)):
            yield match.start(), match.end(), Kind[match.lastgroup]
