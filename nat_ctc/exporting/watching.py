"""Learn what a `CtcTranslator` does by watching it translate one sentence, so that it stays defined once, in torch.

The runtime never pads, so whatever does not come from the tokens, such as positions and attention
biases, depends on the length alone. The watched sentence has the greatest length.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nat_ctc.models import fused
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.engine import LONGEST

_VIEWS = {"flatten", "unflatten", "view_as", "to"}  # they keep the order of a tensor's elements


class Watcher(TorchFunctionMode):
    """Calls `_on_{operation}` for each one that depends on the tokens, and keeps the answer in `values`."""

    def __init__(self, model: CtcTranslator) -> None:
        super().__init__()
        self.model = model
        self.values: dict[Tensor, Any] = {}

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        is_live = any(isinstance(argument, Tensor) and argument in self.values for argument in args)
        if is_live and isinstance(result, Tensor) and (name := function.__name__.strip("_")) != "expand_as":
            self.values[result] = self.observe(name, result, *args, **(kwargs or {}))
        return result

    def observe(self, name: str, result: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The value of an operation's `result`."""
        if name in _VIEWS:
            return self.values[args[0]]
        if not hasattr(self, f"_on_{name}"):
            raise NotImplementedError(f"The model uses {name}, which cannot be exported yet.")
        return getattr(self, f"_on_{name}")(*args, **kwargs)

    @torch.no_grad()
    def watch(self, value: Any) -> Tensor:
        """Translate tokens that have this `value`, and return the logits."""
        tokens, lengths = torch.zeros(1, LONGEST, dtype=torch.int64), torch.tensor([LONGEST])
        self.values[tokens] = value
        with fused.stock_operations(), self:
            source = self.model.encode(tokens, lengths)
            return self.model.logits(self.model.decode(self.model.split(source), source)[-1])
