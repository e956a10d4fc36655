"""The runtime's benchmark must not time a GPU's first batch of a shape."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.mark.parametrize("alone", [False, True])
def test_a_gpu_has_seen_every_batch_before_the_clock_starts(alone, tmp_path):
    measure = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "engines.py"))["measure"]
    seen = set()

    def translate(lines):
        seen.add(tuple(lines))
        return lines

    clock = SimpleNamespace(perf_counter=lambda: len(seen))  # only a new batch takes time
    measure.__globals__.update(ours=lambda device: translate, time=clock)
    (tmp_path / "text").write_text("".join(f"{'a ' * length}b\n" for length in range(30)))
    result = measure("ours", str(tmp_path / "text"), 0, alone, device="cuda")
    assert (result["seconds"], len(result["translations"])) == (0, 30)
