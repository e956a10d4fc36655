"""Triton's own build of its driver, on a machine that lacks what the build needs."""

import sysconfig
from subprocess import CalledProcessError

import pytest
import torch

from nat_ctc.ctc.backend import backend

triton = pytest.importorskip("triton")


@pytest.fixture(autouse=True)
def first_use_of_a_gpu(tmp_path, monkeypatch):
    from triton.backends.nvidia import driver
    from triton.runtime import build

    monkeypatch.setattr(driver.CudaDriver, "is_active", staticmethod(lambda: True))
    monkeypatch.setattr(driver, "library_dirs", list)
    monkeypatch.setattr(build, "_find_compiler", build._find_compiler.__wrapped__)
    monkeypatch.setattr(triton.runtime, "driver", type(triton.runtime.driver)())
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)


def choose_backend():
    return backend.__wrapped__(torch.device("cuda"))


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match=r"Not found: gcc or clang.* apt-get install"):
        choose_backend()


def test_a_missing_header_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "false")
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    with pytest.raises(RuntimeError, match=r"Not found: \S*Python\.h\. "):
        choose_backend()


def test_another_failure_keeps_its_own_message(tmp_path, monkeypatch):
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CC", "false")
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    with pytest.raises(CalledProcessError):
        choose_backend()
