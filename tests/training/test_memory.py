import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from nat_ctc.training.precision import bf16_is_fast

PROBE = """
import fairseq_cli.train, nat_ctc_user_dir, torch
marked = lambda: open("/proc/self/smaps").read().count(" hg")
before = marked()
logits = torch.empty(1 << 24)
print(marked() - before)
"""


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs Linux with huge pages")
def test_large_tensors_ask_for_huge_pages_once_fairseq_has_loaded_the_plugin():
    environment = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
    assert subprocess.check_output([sys.executable, "-c", PROBE], env=environment).splitlines()[-1] == b"1"


GROWTH = """
import nat_ctc.training, resource, torch
from nat_ctc.training.precision import autocast
layer = torch.nn.Linear(256, 256)
def peak(shapes):
    for rows in shapes:
        with autocast("bf16", torch.device("cpu")):
            layer(torch.ones(rows, 256, requires_grad=True)).sum().backward()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
print(-peak(range(400, 380, -1)) + peak(range(380, 100, -1)))
"""


@pytest.mark.skipif(not bf16_is_fast(torch.device("cpu")), reason="needs a processor with bf16")
def test_memory_in_bf16_does_not_grow_with_the_shapes_seen():
    environment = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    assert int(subprocess.check_output([sys.executable, "-c", GROWTH], env=environment)) < 20  # MB
