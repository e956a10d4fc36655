"""The parallel kernels on two threads: when memory runs out, and in a forked process."""

import multiprocessing
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import FunctionType

import numba
import pytest
import torch
from numba.core.runtime import _nrt_python, rtsys
from torch.testing import assert_close

from nat_ctc import ctc_loss, viterbi_alignment
from nat_ctc.jit import launch
from nat_ctc.models import fused

FORKS = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def every_kernel(_=None):
    torch.manual_seed(0)
    packed, bias = torch.randn(3, 9, 3, 2, 8, requires_grad=True), torch.randn(2, 5, requires_grad=True)
    states = fused.self_attention(packed, bias, torch.tensor([9, 4, 7]))
    logits = fused.add_dropout(states, fused.relu_dropout(2 * states, 0.1), 0.1)
    rest = torch.randint(1, 16, (3, 3)), [9, 4, 7], [3, 1, 2]
    loss = ctc_loss(logits, *rest, spacing=2, entropy_weight=0.1)
    results = loss.detach(), viterbi_alignment(logits, *rest), *torch.autograd.grad(loss, (packed, bias))
    return [result.tolist() for result in results]


def test_one_thread_and_two_agree():
    parallel = every_kernel()
    torch.set_num_threads(1)
    assert_close(every_kernel(), parallel, atol=1e-5, rtol=1e-5)


@FORKS
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_data_loader_runs_the_kernels_after_its_parent_has():
    expected = every_kernel()
    loader = torch.utils.data.DataLoader(
        [0], collate_fn=every_kernel, num_workers=1, multiprocessing_context="fork", timeout=120
    )
    assert_close(list(loader), [expected], atol=1e-5, rtol=1e-5)


@FORKS
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="on one core, the kernels start no threads")
def test_a_forked_process_runs_the_kernels_without_setting_its_threads():
    def child():
        assert_close(every_kernel(), expected, atol=1e-5, rtol=1e-5)

    expected = every_kernel()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_no_kernel_allocates(monkeypatch):
    """Numba counts one allocation for each array that it is given. Any other could fail unseen."""
    extra = {}

    def counting(name, kernel):
        def run(*arguments):
            before = rtsys.get_allocation_stats().alloc
            kernel(*arguments)
            arrays = sum(isinstance(argument, launch.Array) for argument in arguments)
            extra[name] = max(extra.get(name, 0), rtsys.get_allocation_stats().alloc - before - arrays)

        return run

    every_kernel()
    for module in [module for name, module in sys.modules.items() if name.startswith("nat_ctc.")]:
        for name, value in vars(module).items():
            if isinstance(value, FunctionType) and value.__qualname__ == "kernel.<locals>.launch":
                monkeypatch.setattr(module, name, counting(name, value))
    _nrt_python.memsys_enable_stats()
    try:
        every_kernel()
    finally:
        _nrt_python.memsys_disable_stats()
    loops = sum(path.read_text("utf-8").count("in prange(") for path in Path(launch.__file__).parents[1].rglob("*.py"))
    assert list(extra.values()) == [0] * loops, extra


def test_a_short_sentence_beside_a_long_one_gets_little_scratch_memory():
    arguments = torch.randn(2, 1000, 5), torch.randint(1, 5, (2, 200)), [50, 1000], [10, 200]
    ctc_loss(*arguments)
    tracemalloc.start()
    ctc_loss(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tape, flow = 16 * 1000 * 200, 4 * 2 * 1000 * 200
    assert tape < peak < 1.1 * (tape + flow)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_running_out_of_memory_is_an_error():
    program = """if True:
        import resource, psutil, torch, nat_ctc
        torch.set_num_threads(2)
        logits, targets = torch.randn(2, 15000, 30, requires_grad=True), torch.randint(1, 30, (2, 3000))
        nat_ctc.ctc_loss(logits[:, :50], targets[:, :10], [50, 50], [10, 10])
        for megabytes in (650, 100):  # too few for the tape, and then for the flow too
            resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + megabytes * 10**6, -1))
            for reduction in ("sum", "none"):
                try:
                    print(nat_ctc.ctc_loss(logits, targets, [50, 15000], [10, 3000], reduction=reduction))
                except MemoryError:
                    print("MemoryError")
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["MemoryError"] * 4
