"""Write a checkpoint whose weights are a mean, for every fairseq command to use as they are."""

from pathlib import Path
from typing import Any

from torch import Tensor

from nat_ctc.plugin.checkpoints import read_checkpoint, write_checkpoint
from nat_ctc.publishing import new_file


def _weights(path: Path, state: dict[str, Any], ema: bool) -> dict[str, Tensor]:
    if ema and "ema" not in state["extra_state"]:
        raise ValueError(f"{path} has no moving average. Train with --store-ema, or leave --ema out.")
    return state["extra_state"]["ema"] if ema else state["model"]


def _kind(state: dict[str, Any]) -> Any:
    task = state.get("task_state", {})  # a run that was resumed after an upgrade has checkpoints of two formats
    settings = task.get("vocabulary"), task.get("languages"), task.get("placeholders", False)
    return settings, {name: weight.shape for name, weight in state["model"].items()}


def average(paths: list[Path], out: Path, ema: bool) -> None:
    """With `ema`, take each checkpoint's moving average, which fairseq stores but never decodes with."""
    with new_file(out, paths) as path:
        write_checkpoint(_mean(paths, ema), path)


def _mean(paths: list[Path], ema: bool) -> dict[str, Any]:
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
    return result
