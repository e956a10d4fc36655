"""markdown-it, configured so that inline tokens keep their source text."""

import re

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkDestination, parseLinkLabel
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.gfm_autolink import gfm_autolink_plugin

MAX_NESTING = 60  # the parser recurses, and skips the rest of the file beyond this depth

# Footnote references, and the extensions of static site generators. Each group's name becomes a token type.
_EXTENSION = re.compile(
    r"""(?P<directive> (?: \A | \n[ ]*+ ) (?: ::: | !!! ) .*+ (?: \n[ ]*+ )?
                     | (?: \n[ ]*+ )? \{% [^{}]{0,500} %\} (?: \n[ ]*+ )? )
      | (?P<footnote_ref> \[\^ [^\s\[\]]{1,200}+ \] (?!\() )
      | (?P<template> \{\{ [^{}]{0,500}+ \}\} )
      | (?P<attribute_list> \{ [ ]? [\#.:] [^{}\n]{1,200}+ \} )""",
    re.VERBOSE,
)


def _extension(state: StateInline, silent: bool) -> bool:
    if not (match := _EXTENSION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push(match.lastgroup or "", "", 0).content = match[0]
    state.pos = match.end()
    return True


def _link_end(state: StateInline, start: int) -> tuple[str, str]:
    """The source of the last link, from its closing bracket on, as (the part before the title, the title)."""
    bracket = state.src.index("[", start)
    label_end = parseLinkLabel(state, bracket)
    end = state.src[label_end : state.pos]
    if end in ("]", "][]"):  # the text is also the reference, which must survive translation
        return f"][{' '.join(state.src[bracket + 1 : label_end].split())}]", ""
    if end.startswith("]("):
        inside = end[2:-1].lstrip(" \t\n")
        destination = parseLinkDestination(inside, 0, len(inside))
        if destination.ok and (title := inside[destination.pos :].strip(" \t\n")):
            return end[: end.rindex(title)], title
    return end, ""


def _remembering_source(rule: RuleFuncInlineType) -> RuleFuncInlineType:
    def wrapped(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        matched = rule(state, silent)
        if matched and len(state.tokens) > count:
            token = state.tokens[-1]
            token.meta["source"] = state.src[start : state.pos]
            if token.type == "hardbreak":  # the spaces before it were read as text
                token.meta["source"] = "\\\n" if state.src[start] == "\\" else "  \n"
            elif token.type in ("link_close", "image") and token.markup != "autolink":
                token.meta["end"], token.meta["title"] = _link_end(state, start)
        return matched

    return wrapped


class _Parser(MarkdownIt):
    """Nothing is rendered, so links are neither validated nor normalised."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLinkText(self, link: str) -> str:
        return link


def _parser() -> MarkdownIt:
    parser = _Parser("gfm-like2", {"linkify": False, "maxNesting": MAX_NESTING}).disable("text_join")
    parser.use(front_matter_plugin).use(gfm_autolink_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.disable("footnote_ref")  # its time grows with the square of a word's length
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_blank_lines=False, double_inline=True)
    ruler = parser.inline.ruler
    ruler.before("text", "extension", _extension)
    for name, rule in zip(ruler.get_active_rules(), list(ruler.getRules("")), strict=True):
        if name in ("autolink", "backticks", "escape", "image", "link", "math_inline", "newline"):
            ruler.at(name, _remembering_source(rule))
    return parser


PARSER = _parser()
