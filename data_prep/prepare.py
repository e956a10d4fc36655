"""`nat-ctc prepare`: clean, hold out, learn subwords, binarise. The training set is only ever streamed."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nat_ctc.publishing import new_folder
from nat_ctc.text.subwords import SMALLEST_VOCABULARY, Subwords
from nat_ctc_data_prep.binarise import binarise
from nat_ctc_data_prep.cleaning import REASONS, choose_held_out, clean, detokenised
from nat_ctc_data_prep.corpus import Pair, files_of, read_corpus, read_pairs, side, write_pairs

_SUBWORD_SAMPLE = 500_000  # pairs


def default_vocabulary(corpus_bytes: int) -> int:
    """Grows with the square root of the corpus's size: 4,000 pieces for 4 MB, 12,000 for 36 MB, at most 32,000."""
    return min(max(round(2 * corpus_bytes**0.5 / 1000), 1) * 1000, 32_000)


def check_languages(languages: Pair) -> None:
    """Reject language codes that cannot be used in a data folder's file names."""
    for language in languages:
        if not re.fullmatch(r"\w+", language):
            raise ValueError(f"fairseq needs language codes of letters, digits and _, not {language!r}.")
    if languages[0] == languages[1]:
        raise ValueError(f"The source and the target language are both {languages[0]}. Give them different codes.")


def _hold_out(text: Path, languages: Pair, sizes: dict[str, int]) -> None:
    """Move some training sources, with all of their translations, to the validation set."""
    everything = text / "everything"
    for language in languages:
        side(text / "train", language).rename(f"{everything}.{language}")
    chosen = choose_held_out((source for source, _ in read_pairs(everything, languages)), sizes["train"])
    for split in ("train", "valid"):
        pairs = (pair for pair in read_pairs(everything, languages) if (pair[0] in chosen) == (split == "valid"))
        sizes[split] = write_pairs(text / split, languages, pairs)
    for language in languages:
        side(everything, language).unlink()


def _learn_subwords(train: Path, languages: Pair, pairs: int, vocabulary: int | None) -> Subwords:
    sample = islice(read_pairs(train, languages), 0, None, -(-pairs // _SUBWORD_SAMPLE))
    corpus_bytes = sum(side(train, language).stat().st_size for language in languages)
    return Subwords.train(chain.from_iterable(sample), vocabulary or default_vocabulary(corpus_bytes))


def prepare(
    out: Path,
    languages: Pair,
    train: list[Path],
    valid: Sequence[Path] = (),
    test: Sequence[Path] = (),
    vocabulary: int | None = None,
    detokenise: bool = False,
    subwords: Subwords | None = None,
) -> dict[str, Any]:
    """Write the data folder `out`, and return its manifest's entries. Unless `subwords` is given, learn them."""
    check_languages(languages)
    if vocabulary is not None and vocabulary < SMALLEST_VOCABULARY:
        raise ValueError(f"--vocab-size must be at least {SMALLEST_VOCABULARY}, not {vocabulary}.")
    sizes: dict[str, int] = {"train": 0}
    dropped = dict.fromkeys(REASONS, 0)
    manifest: dict[str, Any] = {"source": languages[0], "target": languages[1], "pairs": sizes, "dropped": dropped}

    def read(path: Path) -> Iterator[Pair]:
        pairs = read_corpus(path, languages)
        return detokenised(pairs, languages) if detokenise else pairs

    inputs = [file for path in (*train, *valid, *test) for file in files_of(path, languages)]
    with new_folder(out, "data", manifest, inputs) as folder:
        text = folder / "text"
        text.mkdir()
        held_out: set[str] = set()
        for name, paths in (("valid", valid), ("test", test)):
            for number, prefix in enumerate(paths):
                # Two line-aligned files keep their empty lines, so that translations line up with the original files.
                pairs = [pair for pair in read(prefix) if all(pair) or not prefix.is_file()]
                if not pairs:
                    raise ValueError(f"The {name} set {prefix} is empty. Fill it, or leave --{name} out.")
                split = f"{name}{number or ''}"  # as fairseq-preprocess names them
                sizes[split] = write_pairs(text / split, languages, pairs)
                held_out.update(source for source, _ in pairs)
        raw = chain.from_iterable(map(read, train))
        sizes["train"] = write_pairs(text / "train", languages, clean(raw, held_out, dropped))
        if not valid:
            _hold_out(text, languages, sizes)
        if not sizes["train"]:
            reasons = "".join(f", {count:,} dropped ({reason})" for reason, count in dropped.items() if count)
            raise ValueError(f"No training pair is left: {sizes['valid']:,} held out for validation{reasons}.")
        subwords = subwords or _learn_subwords(text / "train", languages, sizes["train"], vocabulary)
        manifest["vocabulary"] = len(subwords)
        binarise(folder, languages, sizes, subwords)
    return manifest
