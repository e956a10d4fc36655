"""What this process may use of the machine."""

import os


def cores() -> int:
    """How many cores the process is allowed to run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
