"""Score translations: cased sacreBLEU and chrF, and BLEU as papers on tokenised corpora report it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sacrebleu import BLEU, CHRF

_UNSPACED = {"zh": "zh", "ja": "char", "th": "char", "km": "char", "lo": "char", "my": "char"}


def tokenizer_for(language: str) -> str:
    """sacreBLEU's tokenizer for a target language."""
    return _UNSPACED.get(language.split("_")[0], "13a")


class Scores(NamedTuple):
    """A corpus's scores. The length ratio is the number of translation tokens over that of reference tokens."""

    bleu: float
    chrf: float
    length_ratio: float

    def __str__(self) -> str:
        return f"BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}, length ratio {self.length_ratio:.3f}"

    def improves_on(self, other: Scores) -> bool:
        """Cutting sentences short can raise BLEU, so a gain in BLEU counts only if chrF does not fall."""
        return self.bleu > other.bleu and self.chrf >= other.chrf


class Scorer:
    """Computes `Scores` from sacreBLEU's sufficient statistics, which can be summed over batches or processes."""

    _BLEU_STATISTICS, STATISTICS = 10, 28  # BLEU's come first, then chrF's

    def __init__(self, tokenizer: str = "13a") -> None:
        self._bleu, self._chrf = BLEU(tokenize=tokenizer, force=True), CHRF()

    def statistics(self, hypotheses: Sequence[str], references: Sequence[str]) -> list[int]:
        rows = (metric._extract_corpus_statistics(hypotheses, [references]) for metric in (self._bleu, self._chrf))
        return [sum(column) for each in rows for column in zip(*each, strict=True)]

    def scores(self, statistics: list[int]) -> Scores:
        bleu = self._bleu._compute_score_from_stats(statistics[: self._BLEU_STATISTICS])
        return Scores(
            bleu.score, self._chrf._compute_score_from_stats(statistics[self._BLEU_STATISTICS :]).score, bleu.ratio
        )

    def __call__(self, hypotheses: Sequence[str], references: Sequence[str]) -> Scores:
        return self.scores(self.statistics(hypotheses, references))


def lowercase_tokenise(lines: Sequence[str], language: str) -> list[str]:
    """Multi30k's own preprocessing: lowercase, then Moses' punctuation normaliser and tokenizer."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer  # slow to import

    normaliser, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    return [tokenizer.tokenize(normaliser.normalize(line.lower()), return_str=True) for line in lines]


def repeated_words(lines: Sequence[str]) -> float:
    """The percentage of words that repeat the previous word, a typical error of non-autoregressive models."""
    words = [line.split() for line in lines]
    return 100 * sum(a == b for line in words for a, b in pairwise(line)) / max(sum(map(len, words)), 1)


def report(hypotheses: Sequence[str], references: Sequence[str], language: str) -> list[str]:
    """One line for each measure, with its signature."""
    if len(hypotheses) != len(references) or not references:
        raise ValueError(f"There are {len(hypotheses):,} translations for {len(references):,} references.")
    tokenised = [lowercase_tokenise(lines, language) for lines in (hypotheses, references)]
    measures: list[tuple[str, BLEU | CHRF, Sequence[str], Sequence[str]]] = [
        ("cased", BLEU(tokenize=tokenizer_for(language)), hypotheses, references),
        ("cased", CHRF(), hypotheses, references),
        ("lowercased and tokenised", BLEU(tokenize="none", force=True), tokenised[0], tokenised[1]),
    ]
    scores = [metric.corpus_score(found, [expected]) for _, metric, found, expected in measures]
    lines = [
        f"{score.name} {score.score:.2f} {label}  {metric.get_signature()}"
        for score, (label, metric, *_) in zip(scores, measures, strict=True)
    ]
    ratio = scores[0].ratio
    return [*lines, f"length ratio {ratio:.3f}", f"repeated words {repeated_words(hypotheses):.2f}%"]
