"""Find what the model should not translate: numbers, addresses, format fields, identifiers, signs, unseen scripts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any

type Range = tuple[int, int]


class Kind(Enum):
    """The kinds of span. `_PATTERNS` finds all except TAG and TERM."""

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


# The patterns run on a copy of the line, in which these replace each letter and each symbol that the model cannot read.
_LETTER, _SIGN = "\ue000", "\ue001"
# A quick filter: a line that does not match this has no span.
MAY_HAVE_SPAN = re.compile(
    r"[^a-z !\"'(),.:;?‘’“”„–—-](?:(?<![A-Z])|[A-Z]|(?<=[a-z].))|\.[A-Za-z]{2}|:[^ ]|-(?<!\w-)[-a-z]|\(\)"
)
SEPARATORS = ".,:/'\u00a0\u2009\u202f\u2013-"
MONTH = (
    "Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?|Oct(?:ober)?"
    "|Nov(?:ember)?|Dec(?:ember)?"
)
# Unit symbols that are not also words, so they belong to a number even after a space.
_UNIT_SYMBOL = (
    f"k?m/[hs]|[kcm]?m[²³]|[kcmnµμ{_LETTER}]m|[kmµμ{_LETTER}]g|[mc]l|[kMG]Wh?|[kMG]?Hz|[kKMGT]i?B"
    "|[kMG]bps|mAh|dB|mph|ms|K[GM]|M[GLM]|CM"
)
UNIT = f"{_UNIT_SYMBOL}|[gl]"
_DAY = r"\d{1,2}+ (?i:st|nd|rd|th)?+"
# Any other word after a full stop more likely starts a sentence whose space is missing.
_DOMAINS_AND_EXTENSIONS = (
    "com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|online|shop|blog|news"
    "|txt|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|ya?ml|toml|ini|cfg|conf|log|html?|css|php|java|cpp|exe|dll|zip|tar"
    "|png|jpe?g|gif|svg|wav|mp[34]"
)
_PATTERNS = {
    Kind.DATE: [
        rf"""(?<![\w.,:/\u2013-]) (?! (?<=\b[Ii]n[ ]) \w++[ ]\d++[ ][a-z] )  # not "in March 15 people came"
        (?: (?:{MONTH}|{MONTH.upper()})\.?[ ]{_DAY} | {_DAY}[ ](?i:of[ ])?(?:{MONTH}|{MONTH.upper()}) )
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
        (?: [a-z]{{2}} | (?<=\p{{Lu}}{{3}}\.)[A-Z]{{2}} | (?i:{_DOMAINS_AND_EXTENSIONS}) | [a-z]++(?=/) )
        (?![\p{{Cased}}\d]) (?: (?::\d++)? / (?: [\p{{Cased}}\d_/#%&=~+@-] | [.,?:](?=[\w+-]) )*+ )?""",
        r"(?<![^\s(\"']) (?: \*\.\w++ | \.[a-z][\w-]++ ) (?: [./][\w-]++ )*+",  # *.py, .gitignore
        r"""(?<![\w:]) (?: \p{Hex}{1,4}+ (?: :\p{Hex}{1,4}+ ){5,7}+  # a MAC or IPv6 address
        | (?: \p{Hex}{1,4}+ : ){1,6}+ (?: :\p{Hex}{1,4}+ ){1,6}+ ) (?!\w)""",
        r"(?<![\w@#]) [@#] [\p{Cased}_] [\p{Cased}\d_]*+",  # a handle or a hashtag
    ],
    Kind.FIELD: [
        r"""(?: (?<!\d) | (?=%[sd]\b) ) % (?: [A-Za-z_]{2,40} % (?![A-Za-z]\b) | % | \d{1,2} (?![\w$.]) | [A-Z]{3,}+
        | (?: \d+\$ | \([\w.]+\) )? (?: [-+#0] | '(?=[\d.]*+l*+[dfiu]\b) )? (?:\*|\d{0,3}) (?:\.(?:\*|\d{1,3}))?
          (?: <PRI\w{1,12}> | (?: hh|h|ll|l|z | [Ljt](?=[dfgiux]\b) )? [A-Za-z@] ) )
        (?: [:/.-] (?=%[A-Za-z]) )?""",
        r"""[%$]? \{ (?! \s* (?:\p{Cased}++[ ]){2} \p{Cased} ) (?: [^{}\v\f\r] | \{[^{}\v\f\r]{0,80}+\} ){0,80}+ \}
        | (?<!\w) \$ (?: [A-Za-z_] [A-Za-z\d_]*+ | \(\w++\) ) (?: /\.?[\w-]++ (?:\.\w++)*+ )*+""",
        r"<% [^<>\v\f\r]{1,80}? %> | \[\[ [^\[\]\v\f\r]{1,80}+ \]\]",
        r"(?<![^\s(\"']) : [a-z] [a-z\d_]++ (?: :(?!\w) )?",  # a parameter, or an emoji's name
        r"& \#? [A-Za-z\d]{2,10} ; | \\[nrt]",  # an entity or an escape
    ],
    Kind.EMOJI: [
        r"\p{Regional_Indicator}{1,2} | (?= \p{Extended_Pictographic} | [\d#*]\ufe0f?\u20e3 ) \X",
        r"(?<!\S) : -? [()DP] (?![\w(])",
    ],
    Kind.CODE: [
        r"\b \p{Hex}{8} (?: -\p{Hex}{4} ){3} -\p{Hex}{12} \b",  # a UUID
        r"\b [A-Z]{2}\d\d [ ][A-Z]{4} (?= [ ]\d{4} )",  # the start of an IBAN with a bank's letters
        r"(?<![^\s(]) (?: \d{4}[ -] )? (?: [*•xX]{4}[ -] ){1,3} \d{4} \b",  # a masked card number
        r"(?<![\w-]) 1-8\d\d (?: -[A-Z\d]++ )++ \b",  # 1-800-FLOWERS
        r"\b 0x \p{Hex}++ \b",
        r"(?<![\w'’]) [A-Za-z] (?= [<>=≤≥] ) | (?<= \w[<>=] ) [A-Za-z] \b",  # a variable, as in p=0.5
        r"\b \w{1,32}+ (?: \[[a-z]\] )++",  # m[i]
        r"</? [a-z][\w-]{0,30}+ >",  # a tag that a document shows as text
        r"(?<![\w-]) [A-Z]{2,8}+ - \d [A-Z\d]*+ (?: -[A-Z\d]++ | \.\d++ )*+ (?!\w|,\d)",  # CVE-2021-44228
        r"(?<![\p{Cased}\d]) \p{Cased}++ \d [\p{Cased}\d_]*+ (?: \.\d++ )*+",  # A320
        # a flag, perhaps with its value
        r"(?<![\w-]) --? [a-z] (?: [\w-]*+ (?<=--[\w-]*) (?: =\w++ (?: [-./:,]\w++ )*+ )? | (?![\w']) )",
        r"(?<![\w.]) (?: \w{1,64}+ \. ){0,8}+ [A-Za-z_]\w{0,64}+ \(\)",  # a call
        r"""(?<![\w.:]) \w{2,64}+  # std::vector, os.path.join
        (?: (?: ::\w++ )++ | (?<=[a-z]) (?: \.[A-Za-z_]\w++ ){2,}+ | \.[a-z]++[A-Z_]\w++ ) (?: \(\) )?""",
        r"(?<!\w) _*+ [\p{Cased}\d]++ (?: _++ [\p{Cased}\d]++ )++ _*+",  # snake_case
    ],
    Kind.NUMBER: [
        rf"""(?: (?<![^\s(\[{{=:]) [-+\u2212\u2013] )? (?: \p{{Sc}}[ ]? | \(\d{{2,5}}\)[ ](?=\d{{3}}) )?
        (?: (?<![\w.)]) \. )? \p{{N}}++
        (?: (?: [{SEPARATORS}] | [eE^][-+\u2212]? | [x×] | [ ]?\(\d++\)[ ]? ) \p{{N}}++ )*+
        (?: %(?![a-z]) | [ \u00a0\u202f]? (?: [%‰]|\p{{Sc}} ) (?![\w({{]) | [ \u00a0\u202f]? °(?:[CF]\b)?
          | [ \u00a0\u202f]? (?:{_UNIT_SYMBOL}) (?![\w'’/-]) | \p{{Cased}}++ \d [\p{{Cased}}\d]*+
          | (?: st|nd|rd|th | {UNIT} | p[xt] | \p{{Lu}}{{1,3}} ) \b )?"""
    ],
    Kind.NAME: [
        r"(?<![\p{Cased}\d]) (?: \p{Lu}*+ \p{Ll}++ \p{Lu} | \p{Lu}++ & \p{Lu} ) [\p{Cased}\d]*+",  # CloudSync, AT&T
        r"(?<!\w) [CF] (?: \+\+ | \# )",
    ],
    Kind.FOREIGN: [
        r"(?<!\p{Cased}) \p{Cased}*+ \ue000 (?: [\p{Cased}\p{M}\p{Lm}\p{Cf}\ue000\ue001] | [ ](?=\ue000) )*+"
    ],
    Kind.SIGN: [r"-{1,2}> | <-{1,2}(?!\d)", r"(?!´) [\ue001#%&*/@\[\]\\_{}§\p{S}] \p{M}*+"],
}
# Most of a line is plain words. No span starts in one, except a date in a month's name, so the search skips them.
_SKIP = rf"(?<![^ ]) (?: (?: [a-z]++ | (?!{MONTH}) [A-Z][a-z]++ ) ,? [ ] )++ (*SKIP)(*FAIL)"


@cache
def _pattern() -> Any:
    import regex  # slow to import, and most lines do not need it

    groups = (f"(?P<{kind.name}>{'\n|'.join(options)}\n)" for kind, options in _PATTERNS.items())
    return regex.compile("|".join([_SKIP, *groups]), regex.VERBOSE)


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


class Verbatim(dict[int, str]):
    """Finds the spans of a line, for a model whose vocabulary has these `pieces`.

    It is also a lazy table for `str.translate`, which replaces unreadable characters by `_LETTER` or `_SIGN`.
    """

    def __init__(self, pieces: Iterable[str] = ()) -> None:
        pieces = list(pieces)
        self._characters = set("".join(pieces))
        # A single stray letter in the corpus gets a piece, but only a script that is really used gets multi-letter
        # pieces.
        self._scripts = set(map(_script, set("".join(piece for piece in pieces if len(piece) > 1))))

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._classify(chr(code)))

    def _classify(self, character: str) -> str:
        category, has_piece = unicodedata.category(character), character in self._characters
        if character.isascii() or category[0] in "NZS" or category in ("Lm", "Cf"):
            return character
        if category[0] not in "LM":
            return character if has_piece or (category != "Co" and _pattern().match(character)) else _SIGN
        # Alphabets are small, so a letter without a piece was never seen in training. A rare ideograph may have been,
        # as bytes.
        is_seen = _script(character) in self._scripts and (has_piece or category == "Lo")
        return character if is_seen or _script(character) in ("VARIATION", "COMBINING") else _LETTER

    def find(self, line: str) -> Iterator[tuple[int, int, Kind]]:
        """Where each span starts and ends, and its kind, in order."""
        for match in _pattern().finditer(line if line.isascii() else line.translate(self)):
            yield match.start(), match.end(), Kind[match.lastgroup]
