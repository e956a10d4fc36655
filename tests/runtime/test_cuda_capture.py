"""The engine's use of streams and graphs, with stand-ins for `torch.cuda` and with tensors on the CPU."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from nat_ctc.runtime.cuda import TorchEngine
from nat_ctc.runtime.stored import DEMO, Stored


class OnTheCpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        def move(device):
            return torch.device("cpu") if device.type == "cuda" else device

        args, kwargs = tree_map_only(torch.device, move, (args, kwargs or {}))
        return function(*args, **kwargs)


@pytest.fixture
def captures(monkeypatch):
    """For each capture, the current device, its stream's device, and the number of captures under way."""
    found, under_way, thread = [], [], threading.local()

    @contextlib.contextmanager
    def device(chosen):
        before, thread.index = current_device(), current_device() if chosen.index is None else chosen.index
        yield
        thread.index = before

    def current_device():
        return getattr(thread, "index", 0)

    @contextlib.contextmanager
    def graph(_, pool=None, stream=None, **options):
        under_way.append(stream)
        time.sleep(0.05)  # lets another thread in
        found.append((current_device(), stream and stream.index, len(under_way)))
        yield
        under_way.pop()

    stand_ins = {
        "device_count": lambda: 2,
        "current_device": current_device,
        "device": device,
        "Stream": lambda device=None: Mock(index=current_device() if device is None else device.index),
        "current_stream": Mock,
        "stream": contextlib.nullcontext,
        "CUDAGraph": Mock,
        "graph": graph,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return found


def engine(device):
    with OnTheCpu():
        return TorchEngine(Stored(DEMO), device)


def run_in_threads(*engines):
    def run(engine):
        with OnTheCpu():
            engine.best_paths(np.full((1, 3), 300), alone=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, engines))


def test_two_gpus_capture_on_their_own_streams_and_one_at_a_time(captures):
    run_in_threads(engine("cuda:0"), engine("cuda:1"))
    assert sorted(captures) == [(0, 0, 1), (1, 1, 1)]


def test_plain_cuda_means_the_same_gpu_in_every_thread(captures):
    with torch.cuda.device(torch.device("cuda:1")):
        plain = engine("cuda")
    run_in_threads(plain)
    assert captures == [(1, 1, 1)]
