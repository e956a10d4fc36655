"""A fairseq dictionary that reads and writes raw text.

Every fairseq tool turns text into ids with `encode_line` and back with `string`. With the subword
model behind those two, all of them share one text pipeline and need no flags.
"""

from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor

from nat_ctc.text.lines import normalise
from nat_ctc.text.subwords import EOS, FILE_NAME, Subwords


class SubwordDictionary(Dictionary):
    """Never grows, and has no unknown words."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.add_from_file(str(path))
        self.subwords = Subwords.load(path.parent)
        if self.symbols != [self.subwords.piece(symbol) for symbol in range(len(self.subwords))]:
            raise ValueError(f"{path} does not list the pieces of the {FILE_NAME} beside it. Prepare the data again.")

    def encode_line(self, line: str, *_: Any, append_eos: bool = True, **__: Any) -> Tensor:
        [ids] = self.subwords.encode([normalise(line)])
        return torch.tensor([*ids, EOS] if append_eos else ids, dtype=torch.int32)

    def string(self, tensor: Tensor | list[int], *_: Any, **__: Any) -> str:
        return "\n".join(map(self.subwords.decode, torch.atleast_2d(torch.as_tensor(tensor)).tolist()))
