"""Read fairseq's checkpoints without running code from them."""

import io
import pickle
import shutil
import zipfile
from argparse import Namespace
from collections import defaultdict
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import checkpoint_utils
from fairseq.distributed.utils import _TensorPlaceholder
from omegaconf import AnyNode, DictConfig, ListConfig
from omegaconf.base import ContainerMetadata, Metadata

from nat_ctc.publishing import Replace, new_file

FORMAT = 3


def allow_plain_types() -> None:
    """Let `torch.load` rebuild the inert types that fairseq saves beside tensors."""
    numbers = (np.bool_, np.int32, np.int64, np.float32, np.float64)
    constructors = [np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]]
    dtypes = [type(np.dtype(number)) for number in numbers]
    arrays: list[Any] = [np.ndarray, np.dtype, *constructors, *dtypes]
    # A resuming rank sends the others its state, with the configuration as OmegaConf's containers.
    configuration: list[Any] = [
        Namespace,
        DictConfig,
        ListConfig,
        AnyNode,
        Metadata,
        ContainerMetadata,
        Any,
        _TensorPlaceholder,
    ]
    torch.serialization.add_safe_globals([defaultdict, dict, list, int, *arrays, *configuration])


@lru_cache(maxsize=64)
def _check_archive(path: Path, *_: int) -> None:
    """torch writes a checksum for each tensor, and never reads it. The other arguments tell a file's versions apart."""
    with path.open("rb") as stream:
        try:
            damaged = zipfile.ZipFile(stream).testzip()
        except zipfile.BadZipFile, OSError, EOFError, ValueError, RuntimeError:
            raise ValueError(f"{path} is truncated, or is not a checkpoint. Use an earlier one.") from None
    if damaged is not None:
        raise ValueError(f"{path} is damaged: the checksum of {damaged} is wrong. Restore it, or use an earlier one.")


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The checkpoint's contents, with tensors mapped from disk."""
    status = path.stat()
    _check_archive(path, status.st_ino, status.st_size, status.st_ctime_ns)
    try:
        state = torch.load(path, map_location="cpu", mmap=True, weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} holds more than weights and settings, and could run code. It was not loaded."
        ) from None
    except RuntimeError:
        raise ValueError(f"{path} is truncated, or is not a checkpoint. Use an earlier one.") from None
    if not isinstance(state, dict) or "model" not in state or state.keys().isdisjoint(("cfg", "args")):
        raise ValueError(f"{path} is not a fairseq checkpoint.")
    return state


def model_flags(state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's own table of them, to read or to change. fairseq-train stores a namespace, and hydra a dict."""
    flags = state["cfg"]["model"]
    return flags if isinstance(flags, dict) else vars(flags)


def check_before_loading() -> None:
    """Make each of fairseq's ways to load a checkpoint refuse a damaged one, and name the cause."""
    load = checkpoint_utils.load_checkpoint_to_cpu

    @wraps(load)
    def checked(path: str, *args: Any, **kwargs: Any) -> Any:
        if Path(path).is_file():
            with open(path, "rb") as stream:
                is_archive = stream.read(1) != pickle.PROTO  # before torch 1.6, a checkpoint was a bare pickle
            if is_archive:
                read_checkpoint(Path(path))
        return load(path, *args, **kwargs)

    checkpoint_utils.load_checkpoint_to_cpu = checked


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """By way of memory, since torch reports a failed write without its cause."""
    torch.save(state, buffer := io.BytesIO())
    path.write_bytes(buffer.getbuffer())


def finish_copies(folder: Path) -> None:
    """Complete the checkpoints that a crash cut short.

    fairseq writes one of a step's checkpoints atomically, then copies it over the others in place. A torn
    copy is therefore the beginning of the newest whole checkpoint.
    """
    paths = sorted(folder.glob("checkpoint*.pt"), key=lambda path: path.stat().st_mtime_ns)
    whole = [path for path in paths if zipfile.is_zipfile(path)]
    for torn in (path for path in paths if whole and path not in whole):
        with whole[-1].open("rb") as original:
            is_its_start = original.read(torn.stat().st_size) == torn.read_bytes()
        if is_its_start:
            with new_file(torn, replace=Replace.ANYTHING) as path:
                shutil.copyfile(whole[-1], path)


def restored_checkpoint(args: Any) -> Path | None:
    """The file that `fairseq-train` with these checkpoint flags is about to load, if any, made whole."""
    if not torch.distributed.is_initialized():
        finish_copies(Path(args.save_dir))
    else:
        if torch.distributed.get_rank() == 0:
            finish_copies(Path(args.save_dir))
        torch.distributed.barrier()
    if args.restore_file != "checkpoint_last.pt":
        paths = [args.restore_file]
    else:
        paths = [Path(args.save_dir, args.restore_file), getattr(args, "continue_once", None), args.finetune_from_model]
    return next((Path(path) for path in paths if path and Path(path).is_file()), None)
