"""Train for a time budget: first at a constant learning rate, then with a cooldown to zero.

If the run is repeated with a larger budget, it resumes from the checkpoint before the cooldown.
"""

import time
from datetime import timedelta
from pathlib import Path

from nat_ctc.plugin.checkpoints import finish_copies, read_checkpoint
from nat_ctc.progress import progress
from nat_ctc.recipes import commands

_COOLDOWN_SHARE = 0.3  # of the time
_LAST_CHECKPOINT = "checkpoint_last.pt"
_FLAGS = """
    --lr-scheduler nat_cooldown --warmup-updates 100 --disable-validation
    --save-interval 1000 --save-interval-updates 100 --log-interval 10
"""


def time_left(seconds: float) -> str:
    """The remaining time, as a note for a progress bar."""
    return f"{timedelta(seconds=max(round(seconds), 0))} left"


def _progress_so_far(folder: Path) -> tuple[int, float]:
    """The number of updates in the folder's last checkpoint, and the seconds that they took."""
    finish_copies(folder)
    if not (folder / _LAST_CHECKPOINT).exists():
        return 0, 0.0
    state = read_checkpoint(folder / _LAST_CHECKPOINT)
    return state["optimizer_history"][-1]["num_updates"], state["extra_state"]["previous_training_time"]


def train_for(seconds: float, data: Path, folder: Path, flags: str) -> Path:
    """Train or resume in `folder`, and return the last checkpoint."""

    def train(stage: Path, spent: float, *more: commands.Word) -> None:
        start = time.monotonic() - spent
        with progress(total := max(round(seconds), 1), "seconds of training") as update:
            for stats in commands.training_log(data, stage, f"{flags} {_FLAGS}", *more):
                now = min(round(time.monotonic() - start), total)
                update(now, f", update {stats['num_updates']}, loss {stats['loss']}, {time_left(seconds - now)}")

    folder.mkdir(exist_ok=True)
    constant, constant_seconds = folder / "constant", max(seconds * (1 - _COOLDOWN_SHARE), 0.001)
    if (spent := _progress_so_far(constant)[1]) < constant_seconds:
        train(constant, spent, "--stop-time-hours", constant_seconds / 3600)
    updates, spent = _progress_so_far(constant)
    cooldown, more = folder / f"cooldown-{updates}", max(round(updates * _COOLDOWN_SHARE / (1 - _COOLDOWN_SHARE)), 1)
    if _progress_so_far(cooldown)[0] < updates + more:
        schedule = "--max-update", updates + more, "--cooldown-updates", more
        start = "--continue-once", constant / _LAST_CHECKPOINT
        train(cooldown, max(spent, _progress_so_far(cooldown)[1]), *schedule, *start)
    return cooldown / _LAST_CHECKPOINT
