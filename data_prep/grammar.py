"""A small synthetic English-German corpus from a seeded, model-written grammar.

It has what makes translation hard for a one-pass model: articles and adjectives agree with their
noun, subordinate clauses and the perfect send the verb to the end, two nouns become one compound,
and a source has several right translations, which must not be blended.
"""

import random
import re
from itertools import product
from pathlib import Path
from typing import NamedTuple

from nat_ctc_data_prep.corpus import Pair, write_pairs


class Phrase(NamedTuple):
    """English words, and every German rendering that the grammar accepts."""

    english: str
    german: list[str]


def _table(rows: str) -> list[list[str]]:
    return [row.split() for row in rows.split(",")]


# English, then each German word with its gender.
_ANIMATE_NOUNS = _table(
    "man Mann m, woman Frau f, child Kind n, dog Hund m, cat Katze f, teacher Lehrer m, doctor Arzt m Doktor m,"
    "girl Mädchen n, horse Pferd n, baker Bäcker m, sister Schwester f, king König m, bird Vogel m, aunt Tante f"
)
_INANIMATE_NOUNS = _table(
    "door Tür f, key Schlüssel m, window Fenster n, table Tisch m, lamp Lampe f, chair Stuhl m, picture Bild n,"
    "book Buch n, clock Uhr f, car Auto n Wagen m, sofa Sofa n Couch f, box Kiste f Kasten m, ball Ball m"
)
_MODIFIERS = _table(
    "garden Garten, kitchen Küchen, school Schul, hotel Hotel, office Büro, summer Sommer, toy Spielzeug"
)
_ADJECTIVES = _table(
    "small klein, big groß, old alt, new neu, beautiful schön hübsch, white weiß, quiet leis, good gut"
)
# English present and participle, then German present and participle.
_VERBS = _table(
    "sees seen sieht gesehen, finds found findet gefunden, buys bought kauft gekauft, paints painted malt gemalt,"
    "needs needed braucht gebraucht, carries carried trägt getragen, sells sold verkauft verkauft,"
    "gets got bekommt bekommen erhält erhalten, hides hidden versteckt versteckt, loves loved liebt geliebt"
)
_TIMES = _table("today heute, now jetzt, often oft häufig, here hier, sometimes manchmal")
_CONJUNCTIONS = _table("because weil da, although obwohl, when wenn, while während")
# By definiteness and gender: the article and the adjective's ending, as subject and as object.
_AGREEMENT = {
    ("the", "m"): (("der", "e"), ("den", "en")),
    ("the", "f"): (("die", "e"), ("die", "e")),
    ("the", "n"): (("das", "e"), ("das", "e")),
    ("a", "m"): (("ein", "er"), ("einen", "en")),
    ("a", "f"): (("eine", "e"), ("eine", "e")),
    ("a", "n"): (("ein", "es"), ("ein", "es")),
}


def _join(*words: str) -> str:
    return " ".join(word for word in words if word)


def _maybe(rng: random.Random, chance: float, table: list[list[str]]) -> Phrase:
    english, *german = rng.choice(table) if rng.random() < chance else ["", ""]
    return Phrase(english, german)


def _noun_phrase(rng: random.Random, is_object: bool) -> Phrase:
    is_thing = is_object and rng.random() < 0.7
    head, *nouns = rng.choice(_INANIMATE_NOUNS if is_thing else _ANIMATE_NOUNS)
    modifier, adjective = _maybe(rng, 0.4 * is_thing, _MODIFIERS), _maybe(rng, 0.5, _ADJECTIVES)
    determiner, english = rng.choice(["the", "a"]), _join(adjective.english, modifier.english, head)
    renderings = []
    for (noun, gender), stem in product(zip(nouns[::2], nouns[1::2], strict=True), adjective.german):
        article, ending = _AGREEMENT[determiner, gender][is_object]
        renderings.append(_join(article, stem and stem + ending, (modifier.german[0] + noun).capitalize()))
    return Phrase(_join("an" if determiner == "a" and english[0] in "aeiou" else determiner, english), renderings)


def _clause(rng: random.Random, subordinate: bool) -> Phrase:
    subject, thing, time = _noun_phrase(rng, False), _noun_phrase(rng, True), _maybe(rng, 0.35, _TIMES)
    present, participle, *verbs = rng.choice(_VERBS)
    perfect = rng.random() < 0.4
    forms = [("hat", verb) for verb in verbs[1::2]] if perfect else [(verb, "") for verb in verbs[::2]]
    renderings = []
    for who, what, when, (finite, rest) in product(subject.german, thing.german, time.german, forms):
        if subordinate:
            renderings.append(_join(who, when, what, rest, finite))
            continue
        renderings.append(_join(who, finite, when, what, rest))
        if when:
            renderings.append(_join(when, finite, who, what, rest))
    return Phrase(
        _join(subject.english, f"has {participle}" if perfect else present, thing.english, time.english), renderings
    )


def sentence(rng: random.Random) -> Phrase:
    """One random sentence."""
    english, german = _clause(rng, subordinate=False)
    if (link := _maybe(rng, 0.4, _CONJUNCTIONS)).english:
        second = _clause(rng, subordinate=True)
        english = _join(english, link.english, second.english)
        german = [f"{first}, {word} {rest}" for first, word, rest in product(german, link.german, second.german)]
    return Phrase(f"{english[0].upper()}{english[1:]}.", [f"{text[0].upper()}{text[1:]}." for text in german])


def judge(translation: str, right: list[str]) -> str:
    """Classify a translation as "right", "blend" or "other mistake".

    A blend uses only words of the `right` translations, but is not just one of them with words left out.
    """
    if translation in right:
        return "right"
    words, options = re.findall(r"\w+", translation.lower()), [re.findall(r"\w+", text.lower()) for text in right]
    is_part_of_one = any(all(word in rest for word in words) for rest in map(iter, options))
    return "blend" if set(words) <= set().union(*options) and not is_part_of_one else "other mistake"


def pairs(count: int, seed: int = 1) -> list[Pair]:
    """Pairs with distinct sources, each with one of its translations."""
    rng, found = random.Random(seed), dict[str, str]()
    while len(found) < count:
        english, german = sentence(rng)
        found.setdefault(english, rng.choice(german))
    return list(found.items())


def write_corpus(folder: Path, train: int = 20_000, held_out: int = 500) -> None:
    """Write {train,valid,test}.{en,de}."""
    folder.mkdir(parents=True, exist_ok=True)
    corpus = pairs(2 * held_out + train)
    parts = {"test": corpus[:held_out], "valid": corpus[held_out : 2 * held_out], "train": corpus[2 * held_out :]}
    for split, part in parts.items():
        write_pairs(folder / split, ("en", "de"), part)
