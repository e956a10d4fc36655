"""The fairseq adapters. Importing this package registers them.

fairseq reads the annotations of config dataclasses at run time: they must not be strings, as
`from __future__ import annotations` makes them. A bool must default to False, or its flag would switch it off.
"""

import logging
import os
import warnings

import torch
from fairseq.registry import REGISTRIES

from nat_ctc.machine import cores
from nat_ctc.plugin import checkpoints, criterion, fertility, model, optimizer, schedule, signals, task, transducer

__all__ = ["checkpoints", "criterion", "fertility", "model", "optimizer", "schedule", "task", "transducer"]

checkpoints.allow_plain_types()
checkpoints.check_before_loading()
if cores() < (os.process_cpu_count() or 1):  # torch does not know a container's quota
    torch.set_num_threads(min(torch.get_num_threads(), cores()))
signals.end_quietly()
# Importing fairseq sets the root logger to DEBUG, at which Numba prints megabytes as it compiles.
logging.getLogger("numba").setLevel(logging.WARNING)
# These are about how fairseq calls torch, which no user can change.
warnings.filterwarnings("ignore", "'pin_memory' argument is set|Support for mismatched key_padding_mask", UserWarning)
# fairseq's own default counts n-grams of subword ids, a figure that compares with nothing.
REGISTRIES["scoring"]["default"] = "sacrebleu"
