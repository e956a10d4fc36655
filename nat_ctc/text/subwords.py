"""A joint SentencePiece model whose ids are fairseq's, and which round-trips any line."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from nat_ctc.text.lines import normalise

FILE_NAME = "subwords.model"
BLANK, PAD, EOS, UNK = range(4)  # fairseq's <s>, <pad>, </s> and <unk>
SMALLEST_VOCABULARY = 300  # the special symbols, the 256 bytes, and a few more
_RESERVED = 4 + 256
_SPACE_MARK = "\u2581"


class Subwords:
    """Text to ids and back. A character without a piece is spelt in UTF-8 bytes, so nothing is unknown."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._line_feed, *self._mark = (self._pieces[f"<0x{byte:02X}>"] for byte in f"\n{_SPACE_MARK}".encode())

    @classmethod
    def load(cls, folder: Path) -> "Subwords":
        """The model of a data folder."""
        try:
            return cls((folder / FILE_NAME).read_bytes())
        except RuntimeError:
            raise ValueError(f"{folder / FILE_NAME} is damaged. Restore it, or prepare the data again.") from None

    @classmethod
    def train(cls, lines: Sequence[str], size: int) -> "Subwords":
        """Learn at most `size` pieces by byte-pair encoding. No piece holds white space."""
        counts = Counter("".join(lines))
        ranked = [c for c, _ in counts.most_common() if not c.isspace() and c != _SPACE_MARK]
        # Leave a third of the room to longer pieces, however many characters the script has.
        unlearnt = dict.fromkeys(map(ord, counts.keys() - ranked[: (size - _RESERVED) * 2 // 3]), " ")
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(" ".join(line.translate(unlearnt).split()) for line in lines),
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
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return len(self._pieces)

    def piece(self, symbol: int) -> str:
        """The spelling of one id."""
        return self._pieces.id_to_piece(symbol)

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """The ids of normalised lines, with no end-of-sentence mark. Uses all cores."""
        # SentencePiece would read its own space mark as a space; a line feed, which no line has, stands in.
        escaped = [line.replace(_SPACE_MARK, "\n") for line in lines]
        encoded = self._pieces.encode(escaped, num_threads=-1 if len(lines) > 256 else 1)
        return [
            [i for symbol in ids for i in (self._mark if symbol == self._line_feed else [symbol])]
            if "\n" in line
            else ids
            for line, ids in zip(escaped, encoded, strict=True)
        ]

    def decode(self, ids: Sequence[int]) -> str:
        """One normalised line. Special symbols leave no trace."""
        return normalise(self._pieces.decode([symbol for symbol in ids if symbol > UNK]))

    def word_numbers(self, ids: Sequence[int]) -> list[int]:
        """For each id, the index of its word in `decode(ids).split()`."""
        return [max(len(self.decode(ids[: end + 1]).split()) - 1, 0) for end in range(len(ids))]
