"""Text with inline markup, as documents hand it to a translator and get it back."""

from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    """What a tag means for translation."""

    OPEN = auto()  # starts an element, whose content is translated with the words around it
    CLOSE = auto()  # ends the innermost open element
    VOID = auto()  # has no content and is no word, as a comment or an image
    BREAK = auto()  # ends a sentence, as <br> does
    WORD = auto()  # stands for a word that stays as it is, as <code>ls</code> or a placeholder does


@dataclass(frozen=True, eq=False, slots=True)
class Tag:
    """A piece of markup. Translation only moves it, and never reads its `source`."""

    role: Role
    source: str


# Plain text and tags, in order. OPEN and CLOSE tags are balanced. A translation holds the same `Tag` objects, each
# once and with the same nesting.
type Marked = list[str | Tag]
