"""The control flow of `scripts/gpu_check.sh`, with stubs for the commands that it runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "gpu_check.sh"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")


@pytest.fixture
def check(tmp_path):
    """Run the script. Each of `cases` is a branch of a shell `case` on a step's command line."""

    def run(*cases, arguments=()):
        stub = tmp_path / "timeout"  # every step runs through it
        stub.write_text(f'#!/bin/sh\necho "limit $2"\ncase "$*" in {" ".join(f"{case};;" for case in cases)} esac\n')
        stub.chmod(0o755)
        environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run([SCRIPT, tmp_path / "out", *arguments], env=environment, capture_output=True, text=True)
        assert (tmp_path / "out" / "summary.md").read_text() == done.stdout
        rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[2:]]
        assert all(seconds.isdigit() for *_, seconds in rows)
        return done.returncode, {name: result for name, result, _ in rows}

    return run


def test_every_step_passes_within_the_limit_of_the_run(check, tmp_path):
    status, results = check(arguments=["500"])
    assert (status, set(results.values())) == (0, {"passed"})
    limits = [int((tmp_path / "out" / f"{name}.log").read_text().split()[1]) for name in results]
    assert 0 < min(limits) < max(limits) <= 500


def test_it_goes_on_after_a_failure_and_skips_only_what_needs_the_failed_step(check):
    status, results = check("*tests/runtime*) exit 3", "*bfloat16*) exit 124", "*'nat-ctc recipe'*) exit 1")
    assert status == 1
    assert {name: result for name, result in results.items() if result != "passed"} == {
        "runtime-tests": "failed with status 3",
        "loss-speed-bfloat16": "timed out",
        "recipe": "failed with status 1",
        "export": "skipped: needs recipe",
        "runtime-speed": "skipped: needs export",
    }


def test_without_a_gpu_nothing_else_runs(check):
    status, results = check("*get_device_name*) exit 1")
    assert (status, results.pop("gpu")) == (1, "failed with status 1")
    assert {result.split(":")[0] for result in results.values()} == {"skipped"}


def test_a_run_with_no_time_left_is_a_failure(check):
    status, results = check(arguments=["0"])
    assert (status, set(results.values())) == (1, {"skipped: no time left"})


def test_an_interrupted_run_still_prints_its_table(check):
    status, results = check("*drop-in*) kill $PPID")
    assert status == 1
    assert (results["loss-tests"], results["drop-in-speed"]) == ("passed", "interrupted")
    assert results["quickstart"] == "skipped: interrupted"
