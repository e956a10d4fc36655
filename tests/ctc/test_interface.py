"""Errors, autocast, torch.compile, threads and caching."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import nat_ctc
from nat_ctc import ctc_loss, linear_ctc_loss
from nat_ctc.ctc import operators

GOOD = {
    "logits": torch.zeros(2, 5, 4),
    "targets": torch.tensor([[1, 2], [3, 99]]),
    "frame_lengths": [5, 4],
    "target_lengths": [2, 1],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": torch.zeros(5, 4)}, r"logits must have shape \(B, T, V\), not \(5, 4\)"),
        ({"logits": torch.zeros(2, 5, 4, dtype=torch.int64)}, "logits must be floating point"),
        ({"logits": torch.zeros(5, 2, 4)}, r"targets must have shape \(B, U\) with B=5"),
        ({"logits": torch.zeros(2, 5, 4, device="meta")}, "not on meta"),
        ({"targets": torch.ones(2, 2)}, "targets must hold integers"),
        ({"frame_lengths": [5]}, "frame_lengths must have shape"),
        ({"frame_lengths": [5, 6]}, r"frame_lengths\[1\] is 6, .* T=5"),
        ({"frame_lengths": [-1, 5]}, r"frame_lengths\[0\] is -1"),
        ({"target_lengths": [3, 1]}, r"target_lengths\[0\] is 3, .* U=2"),
        ({"target_lengths": [2, 2]}, r"targets\[1, 1\] is 99"),
        ({"targets": torch.tensor([[1, -1], [1, 1]])}, r"targets\[0, 1\] is -1"),
        ({"blank": 2}, r"targets\[0, 1\] is 2, .* not the blank"),
        ({"blank": 4}, "blank must be"),
        ({"spacing": 0}, "spacing must be positive"),
        ({"entropy_weight": float("nan")}, "entropy_weight must be finite"),
        ({"log_prior": torch.zeros(3)}, "log_prior must have shape"),
        ({"reduction": "avg"}, "reduction must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ctc_loss(**GOOD | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": torch.zeros(4, 7)}, "weight must have shape"),
        ({"bias": torch.zeros(3)}, "bias must have shape"),
        ({"weight": torch.zeros(4, 3).double()}, "one dtype"),
    ],
)
def test_bad_projections_are_named(change, message):
    arguments = GOOD | {"hidden": torch.zeros(2, 5, 3), "weight": torch.zeros(4, 3)} | change
    del arguments["logits"]
    with pytest.raises((ValueError, TypeError), match=message):
        linear_ctc_loss(**arguments)


class Recogniser(torch.nn.Module):
    def __init__(self, fused, reduction="mean"):
        super().__init__()
        self.first, self.last, self.fused, self.reduction = (
            torch.nn.Linear(6, 8),
            torch.nn.Linear(8, 30),
            fused,
            reduction,
        )

    def forward(self, inputs, *rest):
        hidden, options = self.first(inputs).tanh(), {"entropy_weight": 0.1, "spacing": 2, "reduction": self.reduction}
        if self.fused:
            return linear_ctc_loss(hidden, self.last.weight, *rest, bias=self.last.bias, **options).sum()
        return ctc_loss(self.last(hidden), *rest, **options).sum()


def batch(device, frames=9):
    tensors = torch.randn(2, frames, 6), torch.tensor([[3, 3, 7], [9, 1, 0]]), torch.tensor([frames, 6])
    return [tensor.to(device) for tensor in (*tensors, torch.tensor([3, 2]))]


def step(model, inputs):
    loss = model(*inputs)
    return loss, *torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(device, fused, dtype):
    model, inputs = Recogniser(fused).to(device), batch(device)
    with torch.autocast(device.type, dtype):
        mixed = step(model, inputs)
    assert_close(mixed, step(model, inputs), atol=4 * torch.finfo(dtype).eps, rtol=0.01)


@pytest.mark.parametrize(("fused", "reduction"), [(False, "mean"), (True, "mean"), (True, "none")])
def test_compiles_into_one_graph(device, fused, reduction):
    torch.compiler.reset()
    model = Recogniser(fused, reduction).to(device)
    compiled = torch.compile(model, fullgraph=True, backend="inductor" if device.type == "cuda" else "aot_eager")
    for frames in (6, 7):  # the second shape is compiled as a dynamic one
        inputs = batch(device, frames)
        assert_close(step(compiled, inputs), step(model, inputs))


def test_float16_sums_the_weights_gradient_in_float32(device, interpreted):
    """The sum is over float16's largest number until the loss scale is applied."""
    if interpreted:
        pytest.skip("4,000 frames take minutes in Triton's interpreter")
    hidden = (60 + torch.randn(4, 1000, 8, device=device)).half()
    weight = hidden.new_zeros(256, 8, requires_grad=True)
    rest = torch.randint(1, 256, (4, 20)), [1000, 1000, 1000, 999], [20] * 4
    exact = weight.detach().float().requires_grad_()
    [expected] = torch.autograd.grad(ctc_loss(hidden.float() @ exact.T, *rest) / 1024, exact)
    [found] = torch.autograd.grad(linear_ctc_loss(hidden, weight, *rest) / 1024, weight)
    assert expected.abs().max() * 1024 > torch.finfo(torch.float16).max
    assert_close(found.float(), expected, atol=1e-3, rtol=2e-3)


def test_the_projection_never_holds_all_logits(monkeypatch):
    monkeypatch.setattr(operators, "_CHUNK_ELEMENTS", {"cpu": 1})
    kernels, rows = operators.backend(torch.device("cpu")), []
    run = kernels.run_softmax
    monkeypatch.setattr(kernels, "run_softmax", lambda logits, *rest: (rows.append(len(logits)), run(logits, *rest)))
    hidden = torch.randn(1, 3000, 4, requires_grad=True)
    linear_ctc_loss(hidden, torch.randn(50, 4), torch.tensor([[1, 2]]), [2900], [2]).backward()
    assert max(rows) <= 1024
    assert sum(rows) == 2900  # each live frame once, and no padding


@pytest.mark.parametrize("fused", [False, True])
def test_backward_twice_through_a_retained_graph(fused):
    model, inputs = Recogniser(fused), batch("cpu")
    loss = model(*inputs)
    (3 * loss).backward(retain_graph=True)
    (2 * loss).backward()
    assert_close([weight.grad / 5 for weight in model.parameters()], step(model, inputs)[1:])


def test_calls_from_several_threads():
    model, inputs = Recogniser(fused=True), batch("cpu")
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: step(model, inputs), range(16)):
            assert_close(result, step(model, inputs))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("fused", [False, True])
def test_a_step_never_waits_for_the_gpu(fused):
    model, inputs = Recogniser(fused).cuda(), batch("cuda")
    expected = step(model, inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = step(model, inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(found, expected, atol=0, rtol=0)


def test_triton_kernels_clamp_bad_values_until_the_device_assertion_fires():
    cuda = pytest.importorskip("nat_ctc.ctc.cuda", exc_type=ImportError)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        logits, columns, lengths = (
            torch.randn(1, 4, 5),
            torch.tensor([[0, 1 << 40, -(1 << 40)]]),
            torch.tensor([1 << 20]),
        )
        summary, flow, out = torch.empty(1, 3).double(), torch.empty(1, 4, 3), torch.empty(4, 5)
        cuda.run_lattice(logits, False, columns, lengths, lengths, None, 0.0, None, 0.0, 60.0, summary, flow)
        cuda.run_softmax(logits[0], None, lengths, columns, flow, torch.ones(1).double(), torch.empty(4).double(), out)
    assert summary.isfinite().all() and out.isfinite().all()


def test_triton_kernels_compile_for_ampere_and_hopper():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    names = ("lattice_kernel", "link_kernel", "softmax_kernel", "dependent_kernel")
    assert set(result.stdout.splitlines()) == {f"{name} sm_{arch}" for name in names for arch in (80, 90)}


def test_a_read_only_installation_imports_lazily_compiles_once_and_keeps_its_threads(tmp_path):
    package = Path(nat_ctc.__file__).parent
    copy = shutil.copytree(package, tmp_path / "nat_ctc", ignore=shutil.ignore_patterns("__pycache__"))
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()  # blocks the folder even for root, as permissions would not
    program = """if True:
        import sys, nat_ctc
        assert not {"torch", "numba", "numpy"} & set(sys.modules)
        import torch
        from numba.core import event
        torch.set_num_threads(1)
        with event.install_recorder("numba:compile") as compiled:
            nat_ctc.path_entropy(torch.zeros(1, 2, 3), torch.ones(1, 1).long(), [2], [1])
        assert torch.get_num_threads() == 1 and "fairseq" not in sys.modules
        print(bool(compiled.buffer))
    """
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    runs = [subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment) for _ in range(2)]
    assert runs == [b"True\n", b"False\n"]
