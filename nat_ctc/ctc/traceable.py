"""Make a function that launches kernels opaque to `torch.compile`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import torch


def traceable[F: Callable[..., Any]](shapes: Callable[..., Any]) -> Callable[[F], F]:
    """Register the function as a custom operator. `shapes` takes the same arguments and returns empty outputs.

    Eager calls skip torch's dispatcher, which would take as long as the loss of a short sentence.
    """

    def decorate(function: F) -> F:
        operator = torch.library.custom_op(f"nat_ctc::{function.__name__}", function, mutates_args=())
        operator.register_fake(shapes)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return (operator if torch.compiler.is_compiling() else function)(*arguments)

        return cast(F, call)

    return decorate
