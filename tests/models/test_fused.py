"""The CPU kernels against the stock operations that they replace."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from nat_ctc.models import fused

DTYPES = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])


@DTYPES
@given(
    lengths=st.lists(st.integers(1, 150), min_size=1, max_size=3),
    heads=st.integers(1, 3),
    width=st.sampled_from([8, 24]),
)
def test_attention(dtype, tolerance, lengths, heads, width):
    packed = torch.randn(len(lengths), max(lengths), 3, heads, width).to(dtype).requires_grad_()
    bias, upstream = torch.randn(heads, 9, requires_grad=True), torch.randn(len(lengths), max(lengths), heads * width)

    def results(inputs):
        out = fused.self_attention(inputs, bias, torch.tensor(lengths)).float()
        return out, *torch.autograd.grad(out, (packed, bias), upstream.to(dtype).float())

    found = results(packed)
    with fused.stock_operations():
        assert_close(found, results(packed.float()), atol=tolerance, rtol=tolerance)


@DTYPES
@pytest.mark.parametrize("kind", ["dropout", "add_dropout", "relu_dropout"])
def test_dropout_scales_what_it_keeps_and_backpropagates_through_the_same_mask(dtype, tolerance, kind):
    values, stream = torch.randn(500, 200).to(dtype).requires_grad_(), torch.randn(500, 200, requires_grad=True)
    inputs = (stream,) * (kind == "add_dropout")
    out = getattr(fused, kind)(*inputs, values.clone(), 0.25)
    slope, *rest = torch.autograd.grad(out.sum(), (values, *inputs))
    active = values > 0 if kind == "relu_dropout" else torch.ones_like(values, dtype=torch.bool)
    kept = slope != 0
    assert not (kept & ~active).any()
    assert kept[active].float().mean().item() == pytest.approx(0.75, abs=0.01)
    assert_close(slope.float(), kept / 0.75, atol=tolerance, rtol=0)
    assert_close(out.float(), sum(inputs) + values.float() * kept / 0.75, atol=tolerance, rtol=0)
    assert all(gradient.eq(1).all() for gradient in rest)


def test_masks_follow_the_seed_and_are_independent():
    def mask(seed):
        torch.manual_seed(seed)
        return fused.dropout(torch.ones(400, 256), 0.5) - 1

    first = mask(1)
    assert torch.equal(first, mask(1))
    for other in (mask(2), first.roll(1, 0), first.roll(1, 1), first.roll(8, 1)):
        assert (first * other).mean().abs() < 0.015


def attend_off_the_cpu():
    """The meta device takes the path of a GPU."""
    packed, lengths = torch.empty(2, 5, 3, 2, 8, dtype=torch.half, device="meta"), torch.ones(2, device="meta")
    states = fused.self_attention(packed, torch.empty(2, 9, device="meta"), lengths)
    return fused.attention(states, torch.cat([states, states], 2), 2, states[..., 0] > 0)


def test_gpu_attention_avoids_cudnn_in_every_thread_and_leaves_it_on_for_others(monkeypatch):
    allowed = []

    def record(queries, *_):
        time.sleep(0.002)  # lets another thread in
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return queries

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", record)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: attend_off_the_cpu(), range(16)))
    assert allowed == [False] * 32
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_gpu_attention_compiles_into_one_graph():
    assert torch.compile(attend_off_the_cpu, fullgraph=True, backend="eager")().shape == (2, 5, 16)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_half_precision_attention_on_a_gpu_is_right_without_cudnn():
    packed, bias, lengths = torch.randn(2, 21, 3, 4, 64), torch.randn(4, 9), torch.tensor([21, 13])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = fused.self_attention(packed.cuda().half(), bias.cuda(), lengths.cuda())
    assert not [event.name for event in profile.events() if "cudnn" in event.name]
    assert_close(found.float().cpu(), fused.self_attention(packed, bias, lengths), atol=0.01, rtol=0.01)
