"""SubRip subtitles."""

import re
import unicodedata
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice, pairwise

import regex
from pysubs2 import SSAFile
from pysubs2.time import TIMESTAMP
from pysubs2.warnings import PossibleMissedSubtitleWarning

from nat_ctc.documents.languages import Languages
from nat_ctc.documents.messages import without_new_tags
from nat_ctc.documents.runs import TranslateRun, map_text, plain, tag_matches, written
from nat_ctc.documents.source import DocumentError, Edit, decode, line_end, splice, split_lines
from nat_ctc.text.markup import Marked, Role, parse

_LINE_WIDTH = 42  # the usual limit in subtitling guidelines
_MOST_CUES = 4  # of one sentence; captions without punctuation would otherwise be a single one
_MARKUP = re.compile(r"[<{]|\\N")
_NO_TIMING = "expected a timing such as 00:00:01,000 --> 00:00:02,500."
_OVERRIDE = r"\{\\[^{}]*+\}"  # as in {\an8}
_DASH = re.compile(rf"((?:<[^<>]*+>|{_OVERRIDE}|[ \t])*+)([-\u2010-\u2014](?![\d-])[ \t]*+)")

_SPEAKER = regex.compile(r"(?:<[^<>]*+>)*+\p{Lu}[\p{Lu} .'\d]++:(?: |$)")
_SOUND = re.compile(rf"(?:<[^<>]*+>|{_OVERRIDE})*+(?:\[[^\[\]]++\]|\([^()a-z]++\))(?:<[^<>]*+>)*+")


def _cues(lines: list[str]) -> Iterator[list[int]]:
    """The indices of each cue's lines of text."""
    rows = [at for at, line in enumerate(lines) if line.strip()]
    timings = {at for at in rows if len(TIMESTAMP.findall(lines[at])) == 2}
    if rows and not timings & set(rows[:2]):
        raise DocumentError(rows[:2][-1] + 1, _NO_TIMING)
    # pysubs2 would read a broken timing as text, and \N as a line break, so handle both first.
    for at, following in pairwise(rows):
        is_number = lines[at].strip().isdecimal() and not lines[at - 1].strip()
        if following not in timings and (is_number or re.match(r"[\d:,. ]+-+>", lines[following])):
            raise DocumentError(following + 1, _NO_TIMING)
    # It also needs a blank line before each cue's number, or it reads the number as text of the previous cue.
    numbers = {at for at, following in pairwise(rows) if following in timings and lines[at].strip().isdecimal()}
    text = "".join("\n" * (at in numbers) + lines[at].strip().replace("\\N", "N") + "\n" for at in rows)
    with warnings.catch_warnings(action="ignore", category=PossibleMissedSubtitleWarning):  # a time in a cue's text
        events = SSAFile.from_string(text, format_="srt", keep_html_tags=True)
    for first, event in zip((index + 1 for index, at in enumerate(rows) if at in timings), events, strict=True):
        if event.text:
            yield rows[first : first + event.text.count("\\N") + 1]


def _turns(lines: list[str]) -> list[list[str]]:
    """Group a cue's lines by speaker. A line that describes a sound forms its own group."""
    sounds = {at for at, line in enumerate(lines) if _SOUND.fullmatch(line)}
    starts = [
        at
        for at, line in enumerate(lines)
        if not at or _DASH.match(line) or _SPEAKER.match(line) or at in sounds or at - 1 in sounds
    ]
    return [lines[start:end] for start, end in pairwise([*starts, len(lines)])]


def _wrapped(run: Marked, count: int) -> str:
    """Wrap `run` into `count` lines of about equal length.

    No line starts with a dash, which would mark a new speaker.
    """
    parts: Marked = []
    for piece in run:
        parts += re.split(r"( +)", piece) if isinstance(piece, str) else [piece]
    parts = list(filter(None, parts))
    ends = list(accumulate(len(part) if isinstance(part, str) else 0 for part in parts))
    spaces = [
        at
        for at, (part, following) in enumerate(pairwise(parts))
        if isinstance(part, str)
        and part.isspace()
        and len(part) < ends[at] < ends[-1]
        and not _DASH.match(written([following]))
    ]
    for line in range(1, count if spaces else 0):
        ideal = ends[-1] * line / count
        after = bisect_left(spaces, ideal, key=ends.__getitem__)
        parts[min(spaces[max(after - 1, 0) : after + 1], key=lambda at: abs(ends[at] - ideal))] = "\n"
    return written(parts)


def _translated(lines: list[str], translate: TranslateRun) -> str:
    """Translate one speaker's lines into as many lines. A single line becomes two if it has grown too long."""
    text = " ".join(lines)
    dash = _DASH.match(text)
    run = tag_matches(parse(dash[1] + text[dash.end() :] if dash else text), _OVERRIDE, Role.VOID)
    run = tag_matches(run, r"\\N", Role.BREAK)
    translation = translate(run)
    if translation is run:
        return "\n".join(lines)
    # SRT has no escapes, so characters that would form markup are replaced by look-alikes.
    translation = without_new_tags(translation, run, "‹")
    translation = map_text(translation, lambda text: re.sub("(?<!-)-{2,}+>", "→", text).replace("{\\", "{∖"))
    has_grown = len(plain(translation)) > max(_LINE_WIDTH, len(plain(run)))
    wrapped = _wrapped(translation, max(len(lines), 1 + has_grown))
    if not dash:
        return wrapped
    tags = dash[1] if wrapped.startswith(dash[1]) else ""
    return tags + dash[2] + wrapped.removeprefix(tags)


def _sentences(turns: list[list[str]]) -> Iterator[list[list[str]]]:
    """Group the turns of consecutive cues that continue one sentence. A turn with tags stays alone."""
    group: list[list[str]] = []
    for turn in turns:
        is_unfinished = 0 < len(group) < _MOST_CUES and re.search(r"[\w,;]$", group[-1][-1])
        continues = is_unfinished and turn[0][0].islower() and not _MARKUP.search("".join(group[-1] + turn))
        if group and not continues:
            yield group
            group = []
        group.append(turn)
    yield from filter(None, [group])


def _shared_out(turns: list[list[str]], translate: TranslateRun) -> list[str]:
    """Translate a sentence whole, and give each of its turns the same share of the text as it had."""
    if len(turns) == 1:
        return [_translated(turns[0], translate)]
    parts = [_DASH.sub("", " ".join(turn), count=1) if _DASH.match(turn[0]) else " ".join(turn) for turn in turns]
    run: Marked = [" ".join(parts)]
    if (translation := translate(run)) is run:
        return list(map("\n".join, turns))
    words = plain(translation).split()
    ends, cuts = list(accumulate(map(len, words))), [0]
    for number, share in enumerate(accumulate(map(len, parts[:-1])), 1):
        ideal = ends[-1] * share / sum(map(len, parts))
        possible = range(cuts[-1] + 1, len(words) - (len(parts) - number) + 1)  # each turn keeps a word
        cuts.append(min(possible, key=lambda cut: abs(ends[cut - 1] - ideal), default=cuts[-1] + 1))
    texts = (" ".join(words[start:end]) or "…" for start, end in pairwise([*cuts, len(words)]))
    return [_translated(turn, partial(_given, text)) for turn, text in zip(turns, texts, strict=True)]


def _given(translation: str, _: Marked) -> Marked:
    return [translation]


def translate_file(data: bytes, translate: TranslateRun, languages: Languages) -> bytes:
    source = decode(data)
    lines, newline = split_lines(source.text), line_end(source.text)
    starts, edits = list(accumulate(map(len, lines), initial=0)), []
    cues = [(rows, _turns([unicodedata.normalize("NFC", lines[at].strip()) for at in rows])) for rows in _cues(lines)]
    sentences = _sentences([turn for _, turns in cues for turn in turns])
    translations = (text for turns in sentences for text in _shared_out(turns, translate))
    for rows, turns in cues:
        new = "\n".join(islice(translations, len(turns)))
        if new != "\n".join(map("\n".join, turns)):
            end = starts[rows[-1]] + len(lines[rows[-1]].rstrip())
            edits.append(Edit(starts[rows[0]], end, new.replace("\n", newline)))
    return source.encode(splice(source.text, edits))
