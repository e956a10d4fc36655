from types import SimpleNamespace

import pytest

from benchmarks import harness


def test_side_by_side_leaves_out_the_first_call_and_an_outlier(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(harness, "time", clock)

    def taking(*seconds):
        remaining = iter(seconds)

        def call():
            clock.now += next(remaining)

        return call

    calls = {"compiled": taking(90, 1, 50, 1), "steady": taking(2, 2, 2, 2)}
    assert harness.side_by_side(calls, 0) == {"compiled": 1000, "steady": 2000}


def test_a_commands_memory_includes_its_children():
    child = "import time; held = b'x' * 200_000_000; time.sleep(1)"
    cost = harness.run_measured(
        "python", "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    )
    assert cost.seconds > 1
    assert 200 < cost.megabytes < 300


def test_a_failed_command_gives_its_message_and_no_time():
    with pytest.raises(ChildProcessError, match="no such corpus"):
        harness.run_measured("python", "-c", "raise SystemExit('no such corpus')")
