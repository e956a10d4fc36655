"""The label head's loss and the sampled softmax, against sums over every path."""

from itertools import groupby, product

import pytest
import torch

from nat_ctc.ctc import dependent
from nat_ctc.ctc.problem import validate
from nat_ctc.models.translator import CtcTranslator, TranslatorConfig
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.prior import LabelPrior
from nat_ctc.training.sampling import sample_output


def small_model(symbols=40, context=2, **more):
    torch.manual_seed(0)
    shape = {"width": 16, "inner": 32, "heads": 2, "encoder_layers": 1, "decoder_layers": 1, "upsampling": 2}
    return CtcTranslator(TranslatorConfig(symbols=symbols, label_context=context, dropout=0, **shape | more))


def small_batch():
    sources = torch.tensor([[0, 5, 6, 7, 2], [0, 8, 2, 1, 1], [0, 2, 1, 1, 1]])
    targets = torch.tensor([[9, 9, 10, 11, 12], [12, 13, 1, 1, 1], [4, 5, 6, 7, 8]])  # the last pair has no path
    return Batch(sources, torch.tensor([5, 3, 2]), targets, torch.tensor([5, 2, 5]))


def loss_and_gradients(model, **options):
    model.zero_grad()
    loss, _ = Objective(**options)(model, LabelPrior(model.config.symbols), small_batch())
    loss.backward()
    return loss.item(), model.embedding.weight.grad.clone()


@pytest.mark.parametrize("target", [[], [1], [1, 1], [2, 1], [1, 2, 1]])
def test_the_likelihood_is_the_sum_over_every_path(target):
    torch.manual_seed(len(target))
    frames, states, weight = (torch.randn(shape).double() for shape in ((1, 5, 4), (1, len(target) + 1, 4), (3, 4)))
    log_probs = ((frames[0, :, None] + states[0]) @ weight.T).log_softmax(2)
    total = 0
    for path in product(range(3), repeat=5):
        said = [[symbol for symbol, _ in groupby(path[:t]) if symbol] for t in range(6)]
        if said[5] == target:
            total += sum(log_probs[t, len(said[t]), symbol] for t, symbol in enumerate(path)).exp()
    problem = validate((1, 5, 3), frames.device, torch.tensor([target]).long(), [5], [len(target)], 0, 0, None, None)
    rows, norms = weight[problem.columns], dependent.normalisers(frames, states, weight, None)
    assert dependent.log_likelihood(frames @ rows.mT, states, rows, norms, problem).item() == pytest.approx(total.log())


@pytest.mark.parametrize(("frames", "labels"), [(6, 3), (45, 33)])
def test_the_triton_sum_and_its_gradient_equal_the_loop(frames, labels):
    pytest.importorskip("triton")
    targets = torch.randint(1, 3 if labels < 5 else 30, (3, labels))
    lengths = [frames, frames - 1, 2], [labels, 1, 0]
    steps = [torch.randn(3, frames, labels + extra) - 1 for extra in (1, 0, 0)]
    found = []
    for total, device in (
        (dependent._summed_in_torch, "cpu"),
        (dependent.summed_in_triton, "cuda" if torch.cuda.is_available() else "cpu"),
    ):
        problem = validate((3, frames, 30), torch.device(device), targets, *lengths, 0, 0, None, None)
        inputs = [each.to(device, copy=True).requires_grad_() for each in steps]
        totals = total(*inputs, problem).cpu()
        found.append([totals, *(each.cpu() for each in torch.autograd.grad(totals @ torch.arange(1.0, 4), inputs))])
    assert found[0][0].min() > -1000
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"entropy_weight": 0.2, "head_weight": 1e-9}])
def test_a_new_head_is_plain_ctc(options):
    model = small_model()
    plain, joint = (
        loss_and_gradients(model, **{"head_weight": 0.7} | options | more) for more in ({"head_weight": 0}, {})
    )
    assert joint[0] == pytest.approx(plain[0], rel=1e-5)
    torch.testing.assert_close(joint[1], plain[1], atol=1e-4, rtol=1e-4)


def test_chunks_change_nothing(monkeypatch):
    model = small_model()
    torch.nn.init.normal_(model.label_head.output.weight)
    whole = loss_and_gradients(model, head_weight=0.7)
    monkeypatch.setattr(dependent, "_CHUNK", {"cpu": 1})
    chunked = loss_and_gradients(model, head_weight=0.7)
    assert chunked[0] == pytest.approx(whole[0], rel=1e-6)
    torch.testing.assert_close(chunked[1], whole[1], atol=1e-4, rtol=1e-4)


def test_bf16_is_close():
    model = small_model()
    torch.nn.init.normal_(model.label_head.output.weight, std=0.3)
    exact, _ = loss_and_gradients(model, head_weight=0.7)
    with torch.autocast("cpu", torch.bfloat16):
        loss, _ = Objective(head_weight=0.7)(model, LabelPrior(40), small_batch())
    loss.backward()
    assert loss.item() == pytest.approx(exact, rel=0.02)


def test_a_sampled_normaliser_is_unbiased():
    torch.manual_seed(0)
    weight, frame = torch.randn(50, 4), torch.randn(4) / 2
    problem = validate((1, 4, 50), weight.device, torch.tensor([[7, 30]]), [4], [2], 0, 0, None, None)
    outputs = [sample_output(weight, problem, 10) for _ in range(2000)]
    assert all(len(each.weight) == 13 for each in outputs)
    assert torch.equal(outputs[0].weight[outputs[0].problem.columns], weight[problem.columns])
    estimates = torch.stack([(each.weight @ frame + each.bias).exp().sum() for each in outputs])
    assert estimates.mean().item() == pytest.approx((weight @ frame).exp().sum().item(), rel=0.03)


@pytest.mark.parametrize("head_weight", [0, 0.7])
def test_a_sampled_loss_is_close_to_the_full_one(head_weight):
    model = small_model(symbols=400)
    full, _ = loss_and_gradients(model, head_weight=head_weight)
    sampled, _ = loss_and_gradients(model, head_weight=head_weight, sampled_labels=200)
    assert sampled != full
    assert sampled == pytest.approx(full, rel=0.05)


def test_ngram_matching_still_trains_the_head():
    model = small_model()
    loss_and_gradients(model, head_weight=0.7, ngram_weight=1)
    assert model.label_head.output.weight.grad.abs().sum() > 0
