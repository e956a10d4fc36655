"""A joint SentencePiece model whose ids are fairseq's, and which round-trips any line."""

import codecs
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import sentencepiece

from nat_ctc.machine import cores
from nat_ctc.text.lines import normalise, write_lines

FILE_NAME = "subwords.model"
BLANK, PAD, EOS, UNK = range(4)  # fairseq's <s>, <pad>, </s> and <unk>
SMALLEST_VOCABULARY = 300  # the special symbols, the 256 bytes, and a few more
_FIRST_BYTE, _RESERVED = 4, 4 + 256
PLACEHOLDERS = range(_FIRST_BYTE + 0xF8, _RESERVED)  # the pieces of the bytes that UTF-8 never uses
GAP = "\r"  # stands for a span in text; it occurs in no normalised line, and always encodes as one piece
# A glossary hint is encoded as: mark 0, the term, mark 1, its translation, mark 2. These bytes occur in no normalised
# line.
HINT_MARKS = range(_FIRST_BYTE + 0x1C, _FIRST_BYTE + 0x1F)
_SPACE_MARK = "\u2581"


class Subwords:
    """Converts text to ids and back. A character without a piece falls back to UTF-8 bytes, so nothing is unknown."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._line_feed, self.gap, *self._mark = self.in_bytes(f"\n{GAP}{_SPACE_MARK}")
        self.space: int = self._pieces[_SPACE_MARK]
        learnt = self._pieces.id_to_piece([*range(_RESERVED, len(self))])
        # The text of each id. It is empty for special symbols and byte pieces.
        self.spellings = [""] * _RESERVED + [piece.replace(_SPACE_MARK, " ") for piece in learnt]
        self.lettered = {symbol for symbol, text in enumerate(self.spellings) if any(map(str.isalpha, text))}

    @classmethod
    def load(cls, folder: Path) -> Subwords:
        """The model of a data folder."""
        try:
            return cls((folder / FILE_NAME).read_bytes())
        except RuntimeError:
            raise ValueError(f"{folder / FILE_NAME} is damaged. Restore it, or prepare the data again.") from None

    @classmethod
    def train(cls, lines: Iterable[str], size: int) -> Subwords:
        """Learn at most `size` pieces by byte-pair encoding. No piece holds white space."""
        words, counts = Counter(chain.from_iterable(map(str.split, lines))), Counter[str]()
        for word, count in words.items():
            for character in word:
                counts[character] += count
        ranked = [character for character, _ in counts.most_common() if character != _SPACE_MARK]
        # Single characters get at most two thirds of the vocabulary, even in a script that has many. The rest fall back
        # to bytes.
        unlearnt = dict.fromkeys(map(ord, counts.keys() - ranked[: (size - _RESERVED) * 2 // 3]), " ")
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(
                f"{part}\t{n}" for word, n in words.items() for part in word.translate(unlearnt).split()
            ),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            split_digits=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            bos_id=BLANK,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
            num_threads=min(cores(), 16),
            minloglevel=2,
        )
        return cls(model.getvalue())

    def save(self, folder: Path, languages: Iterable[str], counts: Sequence[int] | None = None) -> None:
        """Write the model, and fairseq's dictionary for each language."""
        (folder / FILE_NAME).write_bytes(self.model)
        for language in languages:
            entries = (f"{self.piece(at)} {0 if counts is None else counts[at]}" for at in range(UNK + 1, len(self)))
            write_lines(folder / f"dict.{language}.txt", entries)

    def __len__(self) -> int:
        return len(self._pieces)

    def piece(self, symbol: int) -> str:
        """The spelling of one id."""
        return self._pieces.id_to_piece(symbol)

    @staticmethod
    def in_bytes(text: str) -> list[int]:
        """Any text, spelt in byte pieces."""
        return [_FIRST_BYTE + byte for byte in text.encode()]

    def ids_of(self, text: str) -> list[int]:
        """The piece that spells `text`, or else its bytes."""
        symbol = self._pieces.piece_to_id(text.replace(" ", _SPACE_MARK))
        return [symbol] if self.spellings[symbol] == text else self.in_bytes(text)

    @staticmethod
    def starts_character(symbol: int) -> bool:
        """False for the second and later bytes of a character."""
        return not 0x80 <= symbol - _FIRST_BYTE < 0xC0

    def encode(self, lines: Sequence[str], threads: int | None = None) -> list[list[int]]:
        """The ids of normalised lines, with no end-of-sentence mark. By default it uses all cores."""
        # SentencePiece would read a literal U+2581 as a space. Encode it as a line feed, which no line has, and swap it
        # back.
        escaped = [line.replace(_SPACE_MARK, "\n") for line in lines]
        if len(lines) > 256 and threads != 1:
            encoded = self._pieces.encode(escaped, num_threads=threads or cores())
        else:  # given a list, SentencePiece would start a thread, which is slow for few lines
            encoded = list(map(self._pieces.encode, escaped))
        return [
            [i for symbol in ids for i in (self._mark if symbol == self._line_feed else [symbol])]
            if "\n" in line
            else ids
            for line, ids in zip(escaped, encoded, strict=True)
        ]

    def decode(self, ids: Sequence[int]) -> str:
        """One normalised line. Special symbols and invalid byte sequences are dropped."""
        return normalise("".join(self.spell(ids)))

    def spell(self, ids: Sequence[int]) -> list[str]:
        """The text that each id adds. A multi-byte character is given to its last byte."""
        if min(ids, default=_RESERVED) >= _RESERVED:
            return [self.spellings[symbol] for symbol in ids]
        pending = codecs.getincrementaldecoder("utf-8")("ignore")
        spelt = (
            bytes([symbol - _FIRST_BYTE]) if UNK < symbol < _RESERVED else self.spellings[symbol].encode()
            for symbol in ids
        )
        return [pending.decode(data) for data in spelt]

    def word_numbers(self, ids: Sequence[int]) -> list[int]:
        """For each id, the index of its word in `decode(ids).split()`."""
        numbers, words, last = [], 0, " "
        for text in self.spell(ids):
            words += len(f"{last}{text}".split()) - (not last.isspace())
            last = text[-1:] or last
            numbers.append(max(words - 1, 0))
        return numbers
