"""Say what to install when nat-ctc-slim lacks a dependency."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRAS = {"numba": "search", "llvmlite": "search", "kaldifst": "search", "torch": "loss"}


class MissingExtraError(ModuleNotFoundError):
    """Its message names the extra."""


def is_slim() -> bool:
    from importlib.metadata import distributions

    return any(distributions(name="nat-ctc-slim")) and not any(distributions(name="nat-ctc"))


def advice(module: str) -> str:
    return (
        f"This needs {module}, which nat-ctc-slim leaves out. "
        f'Run `pip install "./slim[{_EXTRAS[module]}]"` in a checkout. See docs/slim.md.'
    )


@contextmanager
def naming_extras() -> Iterator[None]:
    """Wrap imports that need an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS or not is_slim():
            raise
        raise MissingExtraError(advice(error.name), name=error.name) from None
