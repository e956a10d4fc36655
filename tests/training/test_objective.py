"""Each term of the objective against its formula."""

import itertools
from collections import Counter
from dataclasses import fields

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from nat_ctc import ctc_loss, viterbi_alignment
from nat_ctc.ctc.problem import validate
from nat_ctc.ctc.reference import collapse, valid_paths
from nat_ctc.models.translator import CtcTranslator, TranslatorConfig
from nat_ctc.training import precision
from nat_ctc.training.consistency import disagreement, two_views
from nat_ctc.training.glancing import glance
from nat_ctc.training.muon import Muon, mark_hidden_matrices, orthogonalise
from nat_ctc.training.ngrams import bigram_f_score
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.prior import LabelPrior
from nat_ctc.training.upsampling import Survey

# The last pair has no alignment: four frames for a target that needs five.
BATCH = Batch(
    torch.tensor([[0, 5, 6, 7, 2], [0, 8, 9, 2, 1], [0, 2, 1, 1, 1]]),
    torch.tensor([5, 4, 2]),
    torch.tensor([[4, 5, 5, 6], [7, 8, 1, 1], [9, 9, 9, 1]]),
    torch.tensor([4, 2, 3]),
)


def build(**options):
    sizes = {"symbols": 12, "width": 16, "inner": 16, "heads": 2, "encoder_layers": 1, "decoder_layers": 2}
    return CtcTranslator(TranslatorConfig(**sizes, upsampling=2, dropout=0, intermediate_layers=(0, 1), **options))


@pytest.mark.parametrize("self_conditioning", [False, True])
@pytest.mark.parametrize("consistency", [0, 0.2])
def test_every_head_gets_every_option(self_conditioning, consistency):
    model, prior = build(self_conditioning=self_conditioning), LabelPrior(12)
    prior.mean = torch.randn(12).softmax(0)
    options = {"entropy_weight": 0.1, "spacing": 1.5}
    objective = Objective(label_prior=0.5, intermediate_weight=0.6, consistency_weight=consistency, **options)
    loss, sums = objective(model, prior, BATCH)
    source = model.encode(*BATCH[:2])
    first, second, final = (
        ctc_loss(
            model.logits(head), BATCH.targets, 2 * BATCH.source_lengths, BATCH.target_lengths,
            log_prior=0.5 * prior.mean.log(), zero_infinity=True, **options,
        )
        for head in model.decode(model.split(source), source)
    )  # fmt: skip
    assert_close(loss, 0.4 * final + 0.6 * (first + second) / 2)  # without noise, the two views agree
    assert [sums[name].item() for name in ("unaligned", "aligned_tokens", "aligned_frames")] == [1, 6, 18]


def test_under_autocast_glancing_leaves_every_weight_its_gradient():
    model = build(cross_attention=True, self_conditioning=True)
    with precision.autocast("bf16", torch.device("cpu")):
        loss, _ = Objective(glancing=0.5)(model, LabelPrior(12), BATCH)
    (loss * 0).backward()  # as for a dummy batch: the pair with no alignment must not leave a NaN
    assert all(parameter.grad is not None and parameter.grad.eq(0).all() for parameter in model.parameters())


@pytest.mark.parametrize("native", [False, True])
def test_auto_precision_follows_the_hardware(monkeypatch, native):
    monkeypatch.setattr(precision, "bf16_is_fast", lambda _: native)
    with precision.autocast("auto", torch.device("cpu")):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == (torch.bfloat16 if native else torch.float32)


def test_glancing_reveals_the_viterbi_path_in_proportion_to_the_errors():
    model, batch = build(), Batch(*(tensor.repeat_interleave(300, 0) for tensor in BATCH[:4]))
    source = model.encode(*batch[:2])
    frames = model.split(source)
    logits, rest = model.logits(model.decode(frames, source)[-1]), (batch.targets, frames.lengths, batch.target_lengths)
    path, problem = viterbi_alignment(logits, *rest), validate(logits.shape, logits.device, *rest, 0, 0.0, None, None)
    states = glance(model, frames, source, problem, 0.5).states
    revealed = (states != frames.states).any(2)
    assert not revealed[path < 0].any()
    assert_close(states[revealed], model.embed(path[revealed]))
    symbols = problem.columns[0]
    wrong = (symbols[logits[0][:, symbols].argmax(1)] != path[0]).sum().item()
    assert wrong and revealed[:300].sum().item() / 300 == pytest.approx(wrong / 2, rel=0.15)


def test_the_prior_is_a_running_mean_of_live_frames_that_moves_once_an_update():
    prior, logits, live = LabelPrior(3), torch.randn(2, 2, 3), torch.tensor([[True, True], [True, False]])
    prior.observe(logits[:1], live[:1])
    prior.observe(logits[1:], live[1:])
    assert_close(prior.log_prior(2), torch.full((3,), -2 * np.log(3)).float())
    prior.update()
    prior.update()
    assert_close(prior.mean, 0.95 / 3 + 0.05 * logits[live].softmax(1).mean(0))


def test_consistency_is_a_symmetric_kl_with_stopped_gradients():
    logits, live = torch.randn(4, 3, 5, requires_grad=True), torch.tensor([[1, 1, 1], [1, 0, 0]] * 2).bool()
    a, b = logits[live].log_softmax(1).chunk(2)
    expected = sum(F.kl_div(p, q.detach(), reduction="sum", log_target=True) for p, q in ((a, b), (b, a))) / 2
    found = disagreement(logits, live)
    assert_close((found, *torch.autograd.grad(found, logits)), (expected, *torch.autograd.grad(expected, logits)))
    views, original = two_views(BATCH.sources, 1.0), BATCH.sources.repeat(2, 1)
    assert torch.equal(views, original.clamp(max=3))


@given(target=st.lists(st.integers(1, 2), min_size=2, max_size=5), frames=st.integers(1, 5), seed=st.integers(0, 99))
def test_bigram_f_score_against_enumeration(target, frames, seed):
    logits = 2 * torch.randn(1, 6, 4, generator=torch.Generator().manual_seed(seed))
    probs, expected = logits[0].softmax(1).numpy(), Counter()
    for path in itertools.product(range(4), repeat=frames):
        for bigram in itertools.pairwise(["start", *collapse(path, 0), "end"]):
            expected[bigram] += probs[range(frames), path].prod()
    wanted = Counter(itertools.pairwise(["start", *target, "end"]))
    matched = sum(min(count, expected[bigram]) for bigram, count in wanted.items())
    found = bigram_f_score(
        logits, torch.arange(6)[None] < frames, torch.tensor([[0, *target, 0]]), torch.tensor([len(target)])
    )
    assert found.item() == pytest.approx(3 * matched / (expected.total() + 2 * (len(target) + 1)), abs=1e-5)


@pytest.mark.parametrize(("outliers", "factor"), [(5, 2), (6, 5)])
def test_the_factor_fits_995_pairs_in_1000(outliers, factor):
    targets = [np.zeros(21)] * outliers + [np.arange(20)] * (1000 - outliers)  # needing 41 frames, and 20
    assert Survey.of(np.full(1000, 10), targets).smallest_factor() == factor


@pytest.mark.parametrize("spacing", [None, 1, 1.2, 1.5])
def test_the_survey_knows_which_pairs_have_a_path(spacing):
    cases = list(itertools.product(range(1, 8), [[], [1], [1, 1], [1, 2], [1, 2, 2], [1, 2, 1], [1, 2, 1, 2]]))
    survey = Survey.of(np.array([frames for frames, _ in cases]), [np.array(target) for _, target in cases])
    assert survey.aligned(1, spacing).tolist() == [len(valid_paths(*case, 0, spacing)) > 0 for case in cases]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_no_objective_waits_for_the_gpu():
    model, prior = build(cross_attention=True, self_conditioning=True).cuda(), LabelPrior(12).cuda()
    batch = Batch(*(tensor.cuda() for tensor in BATCH[:4]))
    objective = Objective(**{field.name: 0.3 for field in fields(Objective)} | {"spacing": 2})
    for mode in ("default", "error"):  # the first round compiles
        torch.cuda.set_sync_debug_mode(mode)
        try:
            with precision.autocast("auto", batch.sources.device):
                loss, _ = objective(model, prior, batch)
            loss.backward()
            prior.update()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_muon_steps_along_the_orthogonalised_gradient_and_adamw_takes_the_rest():
    gradient = torch.randn(48, 16)
    u, _, vh = torch.linalg.svd(gradient, full_matrices=False)
    assert (u.T @ orthogonalise(gradient.T[None])[0].T @ vh.T - torch.eye(16)).abs().max() < 0.3
    layer = torch.nn.Linear(16, 48)
    mark_hidden_matrices(layer)
    weight, bias = (parameter.detach().clone() for parameter in layer.parameters())
    layer.weight.grad, layer.bias.grad = gradient, gradient[:, 0].clone()
    Muon(layer.parameters(), lr=0.1).step()
    assert F.cosine_similarity((weight - layer.weight).flatten(), (u @ vh).flatten(), 0) > 0.95
    assert_close(bias - layer.bias, 0.1 * gradient[:, 0].sign())


@pytest.mark.parametrize("elements", [1, 50, 1000])
def test_whole_posteriors_give_the_same_in_any_chunks(elements, monkeypatch):
    logits, live = torch.randn(6, 5, 4).double().requires_grad_(), torch.arange(5) < torch.tensor([[5], [3], [4]] * 2)
    columns, lengths = torch.tensor([[0, 1, 1, 2], [0, 3, 2, 0]] * 3), torch.tensor([3, 2] * 3)

    def results():
        prior = LabelPrior(4)
        prior.observe(logits, live)
        prior.update()
        losses = bigram_f_score(logits, live, columns, lengths).sum(), disagreement(logits, live)
        return prior.mean, losses, [torch.autograd.grad(loss, logits) for loss in losses]

    whole = results()
    monkeypatch.setattr("nat_ctc.training.posteriors._CPU_ELEMENTS", elements)
    assert_close(results(), whole)
    assert torch.autograd.gradcheck(lambda each: bigram_f_score(each, live, columns, lengths), logits)


@pytest.mark.parametrize("decay", [0, 0.1, 3])
def test_orthogonalising_is_stable_in_bfloat16(decay):
    u, _, vh = torch.linalg.svd(torch.randn(4, 32, 64), full_matrices=False)
    matrices = u * (-decay * torch.arange(32)).exp() @ vh
    with precision.autocast("bf16", matrices.device):
        found = orthogonalise(matrices)
    assert found.dtype == torch.bfloat16
    assert torch.linalg.svdvals(found.float()).max() < 1.35
    assert (F.cosine_similarity(found.float().flatten(1), orthogonalise(matrices).flatten(1)) > 0.98).all()
