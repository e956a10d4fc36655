"""Values from formulas, extreme inputs against the float64 reference, and a published example."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from nat_ctc import ctc_loss, frame_posteriors, linear_ctc_loss, path_entropy, viterbi_alignment
from nat_ctc.ctc import reference


def one(logits, target):
    return logits[None], torch.tensor([target], dtype=torch.int64, device=logits.device), [len(logits)], [len(target)]


@pytest.mark.parametrize(("frames", "target", "loss", "entropy"), [(2, [1], 1, 1), (3, [1, 1], 3, 0), (3, [], 3, 0)])
def test_uniform_frames(device, frames, target, loss, entropy):
    arguments = one(torch.zeros(frames, 3, device=device), target)
    assert ctc_loss(*arguments).item() == pytest.approx(loss * math.log(3))
    assert path_entropy(*arguments).item() == pytest.approx(entropy * math.log(3), abs=1e-6)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(("zero_infinity", "expected"), [(False, math.inf), (True, 0)])
def test_a_repeat_needs_a_frame_of_its_own(device, linear, zero_infinity, expected):
    logits = torch.zeros(2, 5, device=device, requires_grad=True)
    frames, *rest = one(logits, [1, 1])
    options = {"entropy_weight": 0.2, "zero_infinity": zero_infinity}
    weight = torch.eye(5, device=device)
    loss = linear_ctc_loss(frames, weight, *rest, **options) if linear else ctc_loss(frames, *rest, **options)
    loss.backward()
    assert loss.item() == expected
    assert logits.grad.eq(0).all()


def check_against_reference(logits, target, tolerance=1e-4, entropy_weight=0.2):
    logits.requires_grad_()
    loss = ctc_loss(*one(logits, target), entropy_weight=entropy_weight)
    exact = logits.detach().cpu().double().requires_grad_()
    weight, entropy = reference.recursive(reference.frame_scores(exact), target, 0)
    expected = -weight - entropy_weight * entropy
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(expected.item(), rel=1e-6)
    found, right = torch.autograd.grad(loss, logits)[0], torch.autograd.grad(expected, exact)[0]
    assert found.dtype == logits.dtype
    assert_close(found.cpu().double(), right, atol=tolerance, rtol=0)


def random_target(labels, symbols):
    return torch.randint(1, symbols, (labels,)).tolist()


def test_logits_times_100(device):
    check_against_reference(100 * torch.randn(60, 20, device=device), random_target(20, 20))


def test_masked_columns(device):
    logits = torch.randn(30, 20, device=device)
    logits[:, 19] = logits[3:9, 0] = logits[::2, 5] = -torch.inf
    check_against_reference(logits, [5, 3, 3, 7, 5, 1])


def test_a_wholly_masked_frame_has_no_alignment(device):
    logits = torch.randn(4, 5, device=device).index_fill(0, torch.tensor(2, device=device), -torch.inf).requires_grad_()
    loss = ctc_loss(*one(logits, [1]))
    assert loss.item() == math.inf
    assert torch.autograd.grad(loss, logits)[0].eq(0).all()


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # NumPy's, for the NaN, in Triton's interpreter
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_overflow_reaches_the_gradient_scaler(device, bad):
    logits = torch.randn(4, 40, device=device)
    logits[1, 7] = bad
    loss = ctc_loss(*one(logits.requires_grad_(), [1]), zero_infinity=True)
    assert loss.isnan()
    assert torch.autograd.grad(loss, logits)[0].isnan().any()


@pytest.mark.parametrize(("frames", "labels"), [(2000, 30), (270, 255), (270, 256), (270, 257)])
def test_long_sequences(device, interpreted, frames, labels):
    if interpreted and labels != 256:
        pytest.skip("the interpreter takes 30 ms a frame, so it runs only the case that just outgrows a block")
    check_against_reference(torch.randn(frames, 64, device=device), random_target(labels, 64), tolerance=3e-4)


def test_a_vocabulary_of_several_blocks(device):
    check_against_reference(3 * torch.randn(9, 10_003, device=device), [10_002, 4096, 10_002])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_accumulates_in_float32(device, dtype):
    logits = (3 * torch.randn(80, 301, device=device)).to(dtype)
    check_against_reference(logits, random_target(20, 301), tolerance=2 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
def test_a_batch_equals_torch_and_repeats_bit_for_bit(device, interpreted, reduction):
    if interpreted and reduction != "none":
        pytest.skip("reductions are outside the kernels, and the interpreter is slow")
    logits = torch.randn(5, 30, 7, device=device, requires_grad=True)
    rest = torch.randint(1, 7, (5, 11), device=device), [30, 22, 25, 30, 4], [11, 9, 0, 1, 2]
    theirs = F.ctc_loss(logits.log_softmax(2).transpose(0, 1), *rest, reduction=reduction)
    losses = [theirs, *(ctc_loss(logits, *rest, reduction=reduction) for _ in range(2))]
    right, first, second = ((loss, *torch.autograd.grad(loss.sum(), logits)) for loss in losses)
    assert_close(first, right, atol=5e-5, rtol=1e-5)
    assert_close(first, second, atol=0, rtol=0)


def test_spacing_over_many_labels(device):
    """With T = 2U and segments of at most 2 frames, uniform frames weigh a number of paths that can be counted."""
    labels = 19
    arguments = one(torch.zeros(2 * labels, 20, device=device), list(range(1, 20)))
    # A segment is "a", "aa" or "_a". The tail takes the frames that the short segments leave: 0, 1 or 2.
    paths = sum(math.comb(labels, short) * 2 ** (labels - short) for short in range(3))
    assert path_entropy(*arguments, spacing=1).item() == pytest.approx(math.log(paths))
    assert ctc_loss(*arguments, spacing=1).item() == pytest.approx(2 * labels * math.log(20) - math.log(paths))
    assert_close(frame_posteriors(*arguments, spacing=1).sum(2).cpu(), torch.ones(1, 2 * labels))
    assert reference.collapse(viterbi_alignment(*arguments, spacing=1)[0].tolist(), 0) == list(range(1, 20))


@pytest.mark.parametrize("shape", [(0, 4, 2), (2, 0, 2), (2, 4, 0)])
def test_empty_dimensions(device, shape):
    batch, frames, labels = shape
    hidden, weight = torch.zeros(batch, frames, 3, device=device, requires_grad=True), torch.ones(9, 3, device=device)
    rest = torch.ones(batch, labels, dtype=torch.int64, device=device), [frames] * batch, [0] * batch
    for loss in (ctc_loss(hidden @ weight.T, *rest), linear_ctc_loss(hidden, weight, *rest)):
        assert loss.item() == pytest.approx(batch * frames * math.log(9))
        assert torch.autograd.grad(loss, hidden)[0].shape == hidden.shape


@pytest.mark.parametrize("with_prior", [False, True])
def test_zeyer_et_al_peaky_behaviour(with_prior):
    """Plain CTC learns to emit only blanks on the simplest input; the label prior fixes that."""
    inputs = F.one_hot(torch.tensor([0] * 4 + [1] * 8 + [0] * 4)).float()
    weight = torch.zeros(2, 2, requires_grad=True)
    for _ in range(300):
        logits = inputs @ weight
        log_prior = logits.detach().softmax(1).mean(0).log() if with_prior else None
        weight.data -= 0.1 * torch.autograd.grad(ctc_loss(*one(logits, [1]), log_prior=log_prior), weight)[0]
    assert weight.softmax(1)[1, 1].item() == pytest.approx(0.997 if with_prior else 0.14, abs=0.005)
    assert reference.collapse((inputs @ weight).argmax(1).tolist(), 0) == ([1] if with_prior else [])
