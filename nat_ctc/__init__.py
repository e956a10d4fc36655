"""Non-autoregressive machine translation with CTC.

The public names load on first use, so that importing the package imports nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nat_ctc.extras import naming_extras

if TYPE_CHECKING:
    from nat_ctc.ctc.alignment import frame_posteriors, path_entropy, viterbi_alignment
    from nat_ctc.ctc.drop_in import CTCLoss, forced_align
    from nat_ctc.ctc.loss import ctc_loss, linear_ctc_loss
    from nat_ctc.runtime.translator import Translator

__version__ = "0.6.0"
__all__ = [
    "CTCLoss",
    "Translator",
    "ctc_loss",
    "forced_align",
    "frame_posteriors",
    "linear_ctc_loss",
    "path_entropy",
    "viterbi_alignment",
]

_HOMES = {
    "Translator": "runtime.translator",
    "CTCLoss": "ctc.drop_in",
    "forced_align": "ctc.drop_in",
    "ctc_loss": "ctc.loss",
    "linear_ctc_loss": "ctc.loss",
    "frame_posteriors": "ctc.alignment",
    "path_entropy": "ctc.alignment",
    "viterbi_alignment": "ctc.alignment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with naming_extras():
        return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))
