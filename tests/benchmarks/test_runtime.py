from functools import partial
from types import SimpleNamespace

import pytest

from benchmarks import harness
from benchmarks.runtime.engines import Ours, measure
from nat_ctc.runtime.stored import DEMO


@pytest.mark.parametrize("alone", [False, True])
def test_a_gpu_has_seen_every_batch_before_the_clock_starts(alone, monkeypatch):
    seen = set()

    def translate(lines):
        seen.add(tuple(lines))
        return lines

    monkeypatch.setattr(harness, "time", SimpleNamespace(perf_counter=lambda: len(seen)))  # only a new batch takes time
    lines = [f"{'a ' * length}b" for length in range(30)]
    result = measure(SimpleNamespace(device="cuda", open=lambda: translate), lines, alone, 0)
    assert (result.milliseconds, result.translations) == (0, lines)


def test_the_slim_row_runs_in_onnx_runtime_and_without_the_parents_memory():
    engine, lines = Ours(model=DEMO, device="cpu", slim=True), ["Good morning."]
    ballast = b"x" * 500_000_000
    result = harness.in_new_process(partial(measure, engine, lines, False, 0))
    assert result.used_onnx_runtime
    assert result.megabytes < len(ballast) / 1e6
