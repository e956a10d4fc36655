import os
import subprocess
import sys
from pathlib import Path

import pytest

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
