"""`CTCLoss` against torch's, and `forced_align` against enumeration and torchaudio's."""

import math
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from nat_ctc import CTCLoss, ctc_loss, forced_align
from nat_ctc.ctc import operators, reference

TARGETS, FRAMES, LABELS = torch.tensor([[1, 1, 3, 9], [4, 9, 9, 9], [9, 9, 9, 9]]), (7, 4, 5), (3, 1, 0)
CONCATENATED = torch.tensor([1, 1, 3, 4])
LAYOUTS = {
    "time-major": lambda x: x,
    "batch-major": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "frames last": lambda x: x.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    "sliced": lambda x: x.repeat(2, 2, 2)[7:, 3:, 5:],
}


def results(criterion, leaf, *rest, prepare=lambda x: x):
    leaf = leaf.detach().requires_grad_()
    loss = criterion(prepare(leaf), *rest)
    upstream = torch.linspace(2, -1, loss.numel()).view(loss.shape).to(loss)
    return loss.cpu(), torch.autograd.grad(loss, leaf, upstream)[0].cpu()


def assert_as_torch(leaf, *rest, prepare=lambda x: x, **options):
    expected = results(torch.nn.CTCLoss(**options), leaf.cpu(), *rest, prepare=prepare)
    assert_close(results(CTCLoss(**options), leaf, *rest, prepare=prepare), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"reduction": "sum", "blank": 2}, {"reduction": "none"}], ids=str)
def test_equals_torch_after_log_softmax(device, options):
    logits = torch.randn(7, 3, 5, device=device)
    assert_as_torch(logits, TARGETS, FRAMES, LABELS, prepare=lambda x: x.log_softmax(2), **options)


@pytest.mark.parametrize(("layout", "reduction"), [*((layout, "none") for layout in LAYOUTS), ("batch-major", "mean")])
def test_equals_torch_on_a_leaf_that_is_not_normalised_in_any_layout(device, layout, reduction):
    assert_as_torch(LAYOUTS[layout](torch.randn(7, 3, 5, device=device)), TARGETS, FRAMES, LABELS, reduction=reduction)


@pytest.mark.parametrize(
    "rest",
    [
        (CONCATENATED, FRAMES, LABELS),
        (CONCATENATED.int(), torch.tensor(FRAMES).int(), torch.tensor(LABELS).int()),
        (CONCATENATED.float(), list(FRAMES), list(LABELS)),
        (TARGETS, torch.tensor(FRAMES)[:, None], torch.tensor(LABELS)[:, None]),
        (torch.tensor([]), FRAMES, (0, 0, 0)),
    ],
)
def test_takes_every_form_of_targets_and_lengths_that_torch_does(rest):
    assert_as_torch(torch.randn(7, 3, 5).log_softmax(2), *rest)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("rest", [(CONCATENATED, torch.tensor(7), torch.tensor(4)), (TARGETS[:1], (6,), (3,))])
def test_the_unbatched_form(reduction, rest):
    assert_as_torch(torch.randn(7, 5).log_softmax(1), *rest, reduction=reduction)


def test_a_pair_with_no_alignment():
    log_probs, rest = torch.randn(7, 3, 5).log_softmax(2), (TARGETS, (3, 4, 5), LABELS)
    assert_as_torch(log_probs, *rest, zero_infinity=True)
    loss, gradient = results(CTCLoss(), log_probs, *rest)
    assert loss == math.inf
    assert_close(gradient, results(CTCLoss(zero_infinity=True), log_probs, *rest)[1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(dtype):
    log_probs = torch.randn(7, 3, 5).log_softmax(2).to(dtype)
    found = results(CTCLoss(), log_probs, TARGETS, FRAMES, LABELS)
    expected = results(torch.nn.CTCLoss(), log_probs.double(), TARGETS, FRAMES, LABELS)
    assert (found[0].dtype, found[1].dtype) == (operators.accumulator(dtype), dtype)
    assert_close(found, expected, check_dtype=False, atol=8 * torch.finfo(dtype).eps, rtol=1e-6)


def test_our_options_mean_what_they_do_in_ctc_loss():
    logits, rest = torch.randn(7, 3, 5), (TARGETS, FRAMES, LABELS)
    options = {"entropy_weight": 0.2, "spacing": 1.5, "log_prior": torch.randn(5), "reduction": "none"}
    expected = results(lambda x, *rest: ctc_loss(x.transpose(0, 1), *rest, **options), logits, *rest)
    assert_close(results(CTCLoss(**options), logits, *rest, prepare=lambda x: x.log_softmax(2)), expected)
    assert not CTCLoss(**options).state_dict()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_input_is_not_copied(layout):
    log_probs = LAYOUTS[layout](torch.randn(7, 3, 5)).requires_grad_()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        torch.autograd.grad(CTCLoss()(log_probs, TARGETS, FRAMES, LABELS), log_probs)
    large = [
        event.name
        for event in profile.events()
        if [7, 3, 5] in event.input_shapes[:1] or [3, 7, 5] in event.input_shapes[:1]
    ]
    assert "aten::transpose" in large and "aten::clone" not in large
    assert large.count("aten::copy_") == (layout in ("frames last", "sliced"))  # into the gradient's own memory


def test_compiles_into_one_graph():
    torch.compiler.reset()
    log_probs, rest = torch.randn(7, 3, 5).log_softmax(2), (TARGETS, torch.tensor(FRAMES), torch.tensor(LABELS))
    compiled = torch.compile(CTCLoss(), fullgraph=True, backend="aot_eager")
    assert_close(results(compiled, log_probs, *rest), results(CTCLoss(), log_probs, *rest))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_probs": torch.zeros(7)}, r"log_probs must have shape \(T, B, V\)"),
        ({"input_lengths": (8, 4, 5)}, r"input_lengths\[0\] is 8"),
        ({"input_lengths": (7, 4)}, "input_lengths must have shape"),
        ({"target_lengths": (5, 1, 0)}, r"target_lengths\[0\] is 5, .* U=4"),
        ({"target_lengths": (3.0, 1.0, 0.0)}, "target_lengths must hold integers"),
        ({"targets": CONCATENATED[:3]}, "must add up to the 3 concatenated targets"),
        ({"targets": CONCATENATED, "target_lengths": (5, -1, 0)}, "must add up"),
        ({"targets": CONCATENATED - 1}, "not the blank"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"log_probs": torch.zeros(7, 3, 5), "targets": TARGETS, "input_lengths": FRAMES, "target_lengths": LABELS}
    with pytest.raises((ValueError, TypeError), match=message):
        CTCLoss()(**good | change)


def test_forced_align_finds_the_best_of_all_paths_in_a_padded_batch(device):
    log_probs = torch.randn(3, 7, 5).log_softmax(2)
    log_probs[1, 4:] = torch.nan
    paths, scores = (result.cpu() for result in forced_align(log_probs.to(device), TARGETS.int(), FRAMES, LABELS, 2))
    assert paths.dtype == torch.int32
    for b, (frames, labels) in enumerate(zip(FRAMES, LABELS, strict=True)):
        every = reference.valid_paths(frames, TARGETS[b, :labels].tolist(), 2)
        weights = log_probs[b].gather(1, every.T).T
        best = weights.sum(1).argmax()
        assert paths[b].tolist() == every[best].tolist() + [2] * (7 - frames)
        assert scores[b].tolist() == weights[best].tolist() + [0] * (7 - frames)


@pytest.mark.parametrize("spread", [0, 3], ids=["all tied", "random"])
def test_forced_align_equals_torchaudios(device, spread):
    functional = pytest.importorskip("torchaudio.functional")
    log_probs, targets = (spread * torch.randn(1, 30, 4)).log_softmax(2), torch.randint(1, 4, (1, 11))
    found = forced_align(log_probs.to(device), targets)
    assert_close(found, functional.forced_align(log_probs, targets), check_device=False, atol=0, rtol=0)


@pytest.mark.parametrize("frames", [0, 3])
def test_forced_align_names_the_rows_with_no_alignment(frames):
    with pytest.raises(RuntimeError, match=r"rows \[0\] have no alignment"):
        forced_align(torch.zeros(3, 7, 5), TARGETS, (frames, 4, 5), LABELS)


def test_importing_them_does_not_import_fairseq():
    program = "import sys; from nat_ctc import CTCLoss, forced_align; print('fairseq' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
