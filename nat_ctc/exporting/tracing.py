"""Trace a `CtcTranslator` as it translates one sentence, so that the model stays defined once, in torch.

The runtime never pads, so whatever does not come from the tokens, such as positions and attention
biases, depends on the length alone. The traced sentence has the greatest length.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from nat_ctc.models import fused
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.engine import LONGEST

_VIEWS = {"flatten", "unflatten", "view_as", "to"}  # they keep the order of a tensor's elements
_SHAPED_LIKE = {"expand_as", "view_as"}  # they read only the shape of their second argument
_PROPERTIES = {"get", "dim", "size", "len", "numel", "hash", "is_floating_point"}  # they read no element


class Tracer(TorchFunctionMode):
    """Calls `_on_{operation}` for each one that depends on the tokens, and keeps the answer in `values`.

    An operation without such a method is an error, since its result would be taken for a constant.
    """

    def __init__(self, model: CtcTranslator) -> None:
        super().__init__()
        self.model = model
        self.values: dict[Tensor, Any] = {}

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **(kwargs or {})), function.__name__.strip("_")
        read = args[:1] if name in _SHAPED_LIKE else tree_leaves((args, kwargs))
        if name in _PROPERTIES and not isinstance(result, Tensor):
            return result
        if any(isinstance(argument, Tensor) and argument in self.values for argument in read):
            try:
                if not isinstance(result, Tensor):
                    raise NotImplementedError
                self.values[result] = self.observe(name, result, *args, **(kwargs or {}))
            except NotImplementedError, TypeError, KeyError, AttributeError:  # or in a way that its handler lacks
                raise NotImplementedError(f"The model uses {name} in a way that cannot be exported yet.") from None
        return result

    def observe(self, name: str, result: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The value of an operation's `result`."""
        if name in _VIEWS:
            return self.values[args[0]]
        if not hasattr(self, f"_on_{name}"):
            raise NotImplementedError
        return getattr(self, f"_on_{name}")(*args, **kwargs)

    @torch.no_grad()
    def trace(self, value: Any) -> Tensor:
        """Translate tokens that have this `value`, and return the logits."""
        tokens, lengths = torch.zeros(1, LONGEST, dtype=torch.int64), torch.tensor([LONGEST])
        self.values[tokens] = value
        with fused.stock_operations(), self:
            source = self.model.encode(tokens, lengths)
            return self.model.logits(self.model.decode(self.model.frames(tokens, source)[0], source)[-1])
