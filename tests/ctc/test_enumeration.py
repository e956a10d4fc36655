"""Every public function against the list of all paths."""

from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from nat_ctc import ctc_loss, frame_posteriors, linear_ctc_loss, path_entropy, viterbi_alignment
from nat_ctc.ctc import operators, reference


class Case(NamedTuple):
    logits: torch.Tensor
    targets: list
    frames: list
    options: dict

    def arguments(self, device):
        most = max(map(len, self.targets))
        padded = torch.tensor([t + [-7] * (most - len(t)) for t in self.targets], dtype=torch.int64, device=device)
        return padded, torch.tensor(self.frames, device=device), [len(t) for t in self.targets]

    def paths(self, b):
        return reference.valid_paths(self.frames[b], self.targets[b], self.options["blank"], self.options["spacing"])

    def scores(self, logits, b):
        return reference.frame_scores(logits[b, : self.frames[b]], self.options["log_prior"])

    def expected_loss(self, logits, entropy_weight, reduction):
        losses = []
        for b, target in enumerate(self.targets):
            weight, entropy = reference.enumerated(self.scores(logits, b), self.paths(b))
            loss = -weight - entropy_weight * entropy if len(self.paths(b)) else logits.sum() * 0
            losses.append(loss / (max(len(target), 1) * len(self.targets)) if reduction == "mean" else loss)
        return torch.stack(losses) if reduction == "none" else sum(losses)


@st.composite
def cases(draw):
    torch.manual_seed(draw(st.integers(0, 1000)))
    symbols, batch = draw(st.sampled_from([3, 4, 9, 37])), draw(st.integers(1, 3))
    blank = draw(st.integers(0, symbols - 1))
    labels = st.sampled_from([(blank + 1) % symbols, (blank - 1) % symbols])
    targets = [draw(st.lists(labels, max_size=4)) for _ in range(batch)]
    frames = [draw(st.sampled_from([7, 6, 5, 4, 3, 2, 1, 0])) for _ in range(batch)]
    options = {
        "blank": blank,
        "spacing": draw(st.sampled_from([None, None, 0.9, 1.0, 1.3, 1.5, 2.0, 9.0])),
        "log_prior": draw(st.sampled_from([None, torch.randn(symbols, dtype=torch.float64)])),
    }
    return Case(2 * torch.randn(batch, 7, symbols, dtype=torch.float64), targets, frames, options)


REDUCTIONS, WEIGHTS = st.sampled_from(["none", "sum", "mean"]), st.sampled_from([0.0, 0.25, -1.0])
PRECISIONS = st.sampled_from([(torch.float64, 1e-9), (torch.float32, 2e-5)])


def compare(found, inputs, expected, originals, tolerance):
    upstream = torch.randn_like(expected)
    results = found, *torch.autograd.grad(found, inputs, upstream.to(found))
    for ours, right in zip(results, (expected, *torch.autograd.grad(expected, originals, upstream)), strict=True):
        assert_close(ours.cpu().double(), right, atol=tolerance, rtol=tolerance)


@settings(max_examples=30)
@given(case=cases(), weight=WEIGHTS, reduction=REDUCTIONS, precision=PRECISIONS, layout=st.permutations([0, 1, 2]))
def test_loss_and_gradient(device, case, weight, reduction, precision, layout):
    original = case.logits.clone().requires_grad_()
    stored = case.logits.to(device, precision[0], copy=True).permute(layout).contiguous()
    logits = stored.permute([layout.index(axis) for axis in range(3)])
    for b, frames in enumerate(case.frames):
        logits[b, frames:] = torch.nan
    found = ctc_loss(
        logits.requires_grad_(), *case.arguments(device),
        entropy_weight=weight, reduction=reduction, zero_infinity=True, **case.options,
    )  # fmt: skip
    compare(found, [logits], case.expected_loss(original, weight, reduction), [original], precision[1])


@settings(max_examples=30)
@given(
    case=cases(), weight=WEIGHTS, precision=PRECISIONS, linear=st.booleans(), reduction=st.sampled_from(["sum", "mean"])
)
def test_the_fast_path_for_small_batches(case, weight, precision, linear, reduction):
    case = case._replace(options=case.options | {"spacing": None})
    originals, function = [case.logits.clone().requires_grad_()], ctc_loss
    if linear:
        case, function = case._replace(frames=[7] * len(case.frames)), linear_ctc_loss
        originals.append(torch.randn([case.logits.shape[2]] * 2, dtype=torch.float64).div(4).requires_grad_())
    inputs = [tensor.detach().to(precision[0]).requires_grad_() for tensor in originals]
    found = function(
        *inputs, *case.arguments("cpu"), entropy_weight=weight, reduction=reduction, zero_infinity=True, **case.options
    )
    assert found.grad_fn.name() == "SmallLossBackward"
    found.backward(retain_graph=True)  # the comparison's pass is then a second one
    expected = case.expected_loss(F.linear(*originals) if linear else originals[0], weight, reduction)
    first = [tensor.grad.double() for tensor in inputs]
    right = torch.autograd.grad(expected, originals, retain_graph=True)
    assert_close(first, list(right), atol=precision[1], rtol=precision[1])
    compare(found, inputs, expected, originals, precision[1])


@settings(max_examples=25)
@given(case=cases(), weight=WEIGHTS, reduction=REDUCTIONS, precision=PRECISIONS, biased=st.booleans())
def test_linear_loss_and_gradients(device, monkeypatch, case, weight, reduction, precision, biased):
    monkeypatch.setattr(operators, "_MIN_CHUNK_ROWS", 5)
    monkeypatch.setattr(operators, "_CHUNK_ELEMENTS", {"cpu": 1, "cuda": 1})
    batch, frames, symbols = case.logits.shape
    shapes = [(batch, frames, 3), (symbols, 3), (symbols,)][: 2 + biased]
    originals = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    inputs = [tensor.detach().to(device, precision[0], copy=True) for tensor in originals]
    for b, length in enumerate(case.frames):
        inputs[0][b, length:] = torch.nan
    inputs = [tensor.requires_grad_() for tensor in inputs]
    found = linear_ctc_loss(
        *inputs[:2], *case.arguments(device), bias=inputs[2] if biased else None,
        entropy_weight=weight, reduction=reduction, zero_infinity=True, **case.options,
    )  # fmt: skip
    compare(found, inputs, case.expected_loss(F.linear(*originals), weight, reduction), originals, precision[1])


@settings(max_examples=15)
@given(case=cases())
def test_alignment_posteriors_and_entropy(device, case):
    arguments = case.logits.to(device), *case.arguments(device)
    functions = viterbi_alignment, frame_posteriors, path_entropy
    best, posteriors, entropy = (function(*arguments, **case.options).cpu() for function in functions)
    for b, frames in enumerate(case.frames):
        scores, paths = case.scores(case.logits, b), case.paths(b)
        weights = scores.gather(1, paths.T).sum(0)
        right = paths[weights.argmax()].tolist() if len(paths) else []
        assert best[b].tolist() == right + [-1] * (7 - len(right))
        assert entropy[b].item() == pytest.approx(reference.enumerated(scores, paths).entropy.item(), abs=1e-9)
        expected = torch.zeros_like(posteriors[b])
        for path, chance in zip(paths.tolist(), weights.softmax(0), strict=True):
            for t in range(frames):
                said = len(reference.collapse(path[: t + 1], case.options["blank"]))
                expected[t, 0 if path[t] == case.options["blank"] else said] += chance
        assert_close(posteriors[b], expected, atol=1e-9, rtol=0)


@given(case=cases())
def test_the_recursive_reference_is_right(case):
    paths = reference.valid_paths(7, case.targets[0], case.options["blank"])
    scores = reference.frame_scores(case.logits[0], case.options["log_prior"])
    found = reference.recursive(scores, case.targets[0], case.options["blank"])
    assert_close(found, reference.enumerated(scores, paths))
