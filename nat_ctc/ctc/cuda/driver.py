"""Start Triton's driver, a C extension that Triton builds on first use."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import triton


def _missing_build_tools() -> list[str]:
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    header = Path(sysconfig.get_path("include")) / "Python.h"
    found = {" or ".join(compilers): any(map(shutil.which, compilers)), str(header): header.exists()}
    return [name for name, is_there in found.items() if not is_there]


def load_driver() -> None:
    """If the build fails for lack of a compiler or of Python's headers, say which."""
    try:
        triton.runtime.driver.active  # noqa: B018
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        if not (missing := _missing_build_tools()):
            raise
        raise RuntimeError(
            f"The CTC kernels for a GPU use Triton, which needs a C compiler and Python.h. Not found: "
            f"{'; '.join(missing)}. On Debian or Ubuntu, run: apt-get install gcc libc6-dev python3-dev"
        ) from error
