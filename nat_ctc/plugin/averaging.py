"""Write a checkpoint whose weights are a mean, for every fairseq command to use as they are."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nat_ctc.folders import new_file, refuse_existing
from nat_ctc.plugin.checkpoints import read_checkpoint


def _weights(path: Path, state: dict[str, Any], ema: bool) -> dict[str, Tensor]:
    if ema and "ema" not in state["extra_state"]:
        raise ValueError(f"{path} has no moving average. Train with --store-ema, or leave --ema out.")
    return state["extra_state"]["ema"] if ema else state["model"]


def _kind(state: dict[str, Any]) -> Any:
    return state.get("task_state"), {name: weight.shape for name, weight in state["model"].items()}


def average(paths: list[Path], out: Path, ema: bool) -> None:
    """With `ema`, take each checkpoint's moving average, which fairseq stores but never decodes with."""
    refuse_existing(out)
    states = [read_checkpoint(path) for path in paths]
    for path, state in zip(paths, states, strict=True):
        if _kind(state) != _kind(states[0]):
            raise ValueError(
                f"{path} and {paths[0]} differ in architecture or vocabulary. Average one run's checkpoints."
            )
    weights = [_weights(path, state, ema) for path, state in zip(paths, states, strict=True)]
    result = states[-1]
    result["model"] = {
        name: (sum(each[name].double() for each in weights) / len(weights)).to(last.dtype)  # type: ignore[union-attr]
        for name, last in weights[-1].items()
    }
    result.pop("last_optimizer_state", None)
    for key in ("ema", "ema_fp32_params"):
        result["extra_state"].pop(key, None)
    with new_file(out) as path:
        torch.save(result, path)
