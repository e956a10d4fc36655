"""Read fairseq's checkpoints without running code from them."""

import pickle
import shutil
import zipfile
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.distributed.utils import _TensorPlaceholder
from omegaconf import AnyNode, DictConfig, ListConfig
from omegaconf.base import ContainerMetadata, Metadata

from nat_ctc.folders import new_file

FORMAT = 2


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


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The checkpoint's contents, with tensors mapped from disk."""
    try:
        state = torch.load(path, map_location="cpu", mmap=True, weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} holds more than weights and settings, and could run code. It was not loaded."
        ) from None
    except RuntimeError:
        raise ValueError(f"{path} is truncated, or is not a checkpoint. Use an earlier one.") from None
    if not isinstance(state, dict) or not {"model", "cfg"} <= state.keys():
        raise ValueError(f"{path} is not a fairseq checkpoint.")
    return state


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
            with new_file(torn) as path:
                shutil.copyfile(whole[-1], path)


def restored_checkpoint(args: Namespace) -> Path | None:
    """The file that `fairseq-train` with these arguments is about to load, if any, made whole."""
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
