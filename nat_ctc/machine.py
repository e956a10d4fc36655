"""What this process may use of the machine."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")  # of versions 2 and 1


@cache
def _quota(root: Path) -> float:
    """The CPUs that a container may use. Python counts only affinity, and joblib takes as long to import as we do."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            return quota / period if quota > 0 else math.inf
    return math.inf


def cores() -> int:
    """How many cores the process is allowed to keep busy."""
    return math.ceil(min(os.process_cpu_count() or 1, _quota(CGROUPS)))
