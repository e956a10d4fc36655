"""`nat-ctc user-dir`."""

from importlib.util import find_spec
from pathlib import Path


def location() -> Path:
    """The folder, found without importing it, which would import fairseq."""
    spec = find_spec("nat_ctc_user_dir")
    if spec is None or spec.origin is None:
        raise FileNotFoundError("nat-ctc is not installed. In its checkout, run: pip install -e .")
    return Path(spec.origin).parent


def user_dir() -> None:
    """Print the folder to pass to fairseq as --user-dir."""
    print(location())
