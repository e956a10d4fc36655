"""The number of CPU cores available to this process, including container limits."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")  # cgroup v2, then v1


@cache
def _quota(root: Path) -> float:
    """The cgroup's CPU quota. Python reads only the affinity mask, and joblib would double our import time."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            return quota / period if quota > 0 else math.inf
    return math.inf


def cores() -> int:
    """The number of cores that this process can use: the smaller of its CPU affinity and its cgroup quota."""
    return math.ceil(min(os.process_cpu_count() or 1, _quota(CGROUPS)))
