"""Let Ctrl-C and a closed pipe end fairseq's commands without a traceback."""

import signal
import sys
from pathlib import Path


def end_quietly() -> None:
    """A program that imports the plugin keeps its own handlers, and a background job keeps ignoring SIGINT."""
    if Path(sys.argv[0]).name.startswith("fairseq-"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
