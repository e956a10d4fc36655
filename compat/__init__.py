"""All that the archived fairseq needs to run on today's Python, torch and hydra.

These failures come before fairseq reads `--user-dir`, so `nat_ctc_compat.pth` imports this module whenever Python
starts. It therefore imports nothing, and acts only when one of the fairseq modules in `PATCHES` is imported.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    type Execute = Callable[[ModuleType], None]


def _missing_type(execute: Execute, module: ModuleType) -> None:
    """fairseq imports `dataclasses._MISSING_TYPE`, which Python 3.15 no longer has."""
    import dataclasses

    vars(dataclasses).setdefault("_MISSING_TYPE", type(dataclasses.MISSING))
    execute(module)


def _optional_types(execute: Execute, module: ModuleType) -> None:
    """fairseq recognises `Optional[X]` by its printed form, which since Python 3.14 is `X | None`."""
    from types import UnionType

    execute(module)
    interpret = module.interpret_dc_type

    def interpret_dc_type(field_type: Any) -> Any:
        if isinstance(field_type, UnionType) and type(None) in field_type.__args__:
            return next(option for option in field_type.__args__ if option is not type(None))
        return interpret(field_type)

    vars(module)["interpret_dc_type"] = interpret_dc_type


def _jit_script(execute: Execute, module: ModuleType) -> None:
    """torch 2.16 has no `torch.jit.script`. The five functions that fairseq decorates with it run as plain Python."""
    import torch

    if hasattr(torch.jit, "script"):
        return execute(module)
    vars(torch.jit)["script"] = lambda function: function
    try:
        return execute(module)
    finally:
        del vars(torch.jit)["script"]


def _warnings(execute: Execute, module: ModuleType) -> None:
    """fairseq calls hydra 1.3 as if it were 1.0, and has an invalid escape in a string. No user can act on either."""
    import warnings

    warnings.filterwarnings("ignore", category=SyntaxWarning, module=r"(.*[/\\])?fairseq[./\\]")
    for message in (
        r"hydra\.experimental\.",
        r"\s*The version_base parameter is not specified",
        r"\s*The strict flag in the compose API",
        r"\s*'\w+' is validated against ConfigStore schema",
        r"In '\w+': Defaults list is missing `_self_`",
        r"In '[\w/]+': Usage of deprecated keyword in package header",
        r"Future Hydra versions will no longer change working directory",
    ):
        warnings.filterwarnings("ignore", message, UserWarning)
    if "fairseq_cli" in sys.modules:
        # A closed pipe leaves semaphores to a tracker process, which removes them. It inherits this option.
        sys.warnoptions.append("ignore:resource_tracker:UserWarning")
    execute(module)


def _hydra_help(execute: Execute, module: ModuleType) -> None:
    """fairseq pins hydra 1.3.2, whose help for one flag is an object. Since Python 3.14, argparse demands a string."""
    from argparse import ArgumentParser
    from types import SimpleNamespace

    from hydra._internal import utils

    class Parser(ArgumentParser):
        def add_argument(self, *names: Any, **options: Any) -> Any:
            if not isinstance(options.get("help"), str | None):
                options["help"] = "Install or uninstall shell completion"
            return super().add_argument(*names, **options)

    vars(utils)["argparse"] = SimpleNamespace(**vars(utils.argparse) | {"ArgumentParser": Parser})
    execute(module)


PATCHES = {
    "fairseq.dataclass.configs": _missing_type,
    "fairseq.dataclass.utils": _optional_types,
    "fairseq.models.model_utils": _jit_script,
    "fairseq": _warnings,
    "fairseq_cli": _hydra_help,
}


class _Finder:
    """Lets Python's own finders locate a module, and runs the module inside its patch."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in PATCHES:
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module
            vars(spec.loader)["exec_module"] = lambda module: PATCHES[name](execute, module)
        return spec


sys.meta_path.insert(0, _Finder())
