import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from nat_ctc.ctc.transducer import log_likelihood
from nat_ctc.models import fertility, fused
from nat_ctc.models.fertility import FertilityConfig, FertilityTranslator
from nat_ctc.models.layers import Encoded, SelfAttention
from nat_ctc.models.transducer import Transducer
from nat_ctc.models.translator import TranslatorConfig
from nat_ctc.search.ranking import Search
from nat_ctc.search.transducer import TransducerDecoder
from nat_ctc.text.subwords import EOS, UNK
from nat_ctc.training.fertility import FertilityObjective, reverse_divergence
from nat_ctc.training.objective import Batch

SHAPE = {"width": 32, "inner": 32, "heads": 2, "encoder_layers": 1, "decoder_layers": 1, "dropout": 0.0}
TOKENS, LENGTHS = torch.tensor([[0, 5, 6, 4, 2], [0, 4, 2, 1, 1]]), torch.tensor([5, 3])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"upsampling": 1}, [1, 1, 3, 3, 3, 3]),
        ({"upsampling": 2}, [1] * 4 + [3] * 8),
        ({"upsampling": 1, "uniform_copying": True}, [1, 1, 2, 2, 3, 3]),
    ],
)
def test_copying(options, expected):
    model = FertilityTranslator(FertilityConfig(symbols=8, **SHAPE, **options))
    frames, origins = model.copy(TOKENS, LENGTHS, torch.tensor([[0, 2, 0, 4, 0], [0] * 5]))
    assert (origins[0].tolist(), frames.lengths.tolist()) == (expected, [len(expected), 1])
    assert_close(frames.states[0], model.embed_source(TOKENS[0, expected]))


def test_choosing_and_sampling_fertilities():
    probs = torch.zeros(1, 5, fertility.CLASSES)
    probs[..., 0], probs[..., 1] = 0.6, 0.4
    live = torch.ones(1, 5, dtype=torch.bool)
    assert fertility.choose(probs.log(), live, "argmax").sum() == 0
    assert fertility.choose(probs.log(), live, "mean").sum() == 2
    assert fertility.sample(probs.log(), live, torch.tensor([[0.1, 0.3, 0.5, 0.7, 0.9]])).tolist() == [[0, 0, 0, 1, 1]]


def test_a_position_attends_to_itself_only_when_alone():
    attention, states, lengths = SelfAttention(32, 2, mask_self=True), torch.randn(2, 2, 32), torch.tensor([2, 1])
    values = attention.output(attention.inputs(attention.norm(states))[..., 64:])
    with fused.stock_operations():
        stock = attention(states, lengths)
    for found in (attention(states, lengths), stock):
        assert_close(found[0], values[0].flip(0))
        assert_close(found[1, 0], values[1, 0])


def test_the_reverse_divergence_by_hand():
    teacher_probs = torch.tensor([0.0625, 0.0625, 0.125, 0.25, 0.5])
    logits = torch.tensor([[[-99, -99, -99, 0.0, 0.0]] * 3])
    found = reverse_divergence(
        lambda _, y: teacher_probs.log().expand(1, y.shape[1] + 1, 5),
        TOKENS[:1],
        Encoded(logits, torch.tensor([2])),
        logits,
    )
    assert found.item() == pytest.approx(2 * 1.5 * math.log(2) - teacher_probs[EOS].log().item())


def test_reinforce_moves_fertilities_to_the_length_that_the_teacher_likes():
    def teacher(_, targets):  # only a translation of 3 tokens may end
        log_probs = torch.zeros(len(targets), targets.shape[1] + 1, 8)
        log_probs[..., EOS] = -(torch.arange(targets.shape[1] + 1) - 3.0).abs()
        return log_probs.masked_fill(torch.arange(8) != EOS, 0)

    model = FertilityTranslator(FertilityConfig(symbols=8, upsampling=1, **SHAPE))
    model.predictor.bias.data[4:] = -99
    batch = Batch(
        TOKENS[1:, :3].repeat(32, 1),
        torch.full((32,), 3),
        torch.full((32, 6), 5),
        torch.full((32,), 6),
        False,
        torch.full((32, 3), 2),
    )
    optimiser, objective = (
        torch.optim.Adam(model.predictor.parameters(), 0.03),
        FertilityObjective(teacher=teacher, teacher_weight=1),
    )
    for _ in range(80):
        optimiser.zero_grad()
        objective(model, batch)[0].backward()
        optimiser.step()
    assert model(TOKENS[1:, :3], LENGTHS[1:])[0].lengths.item() == 3


def enumerated(blanks, labels, frames, size):
    paths = []
    for places in itertools.combinations_with_replacement(range(frames), size):
        emitted = sum(labels[t, u] for u, t in enumerate(places))
        paths.append(emitted + sum(blanks[t, sum(place <= t for place in places)] for t in range(frames)))
    return torch.stack(paths).logsumexp(0)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), min_size=1, max_size=3), st.sampled_from([1, 50]))
def test_the_transducers_loss_and_gradients_against_enumeration(sizes, scale):
    blanks, labels = ((scale * torch.randn(len(sizes), 4, width)).double().requires_grad_() for width in (4, 3))
    found = log_likelihood(blanks, labels, *torch.tensor(sizes).T)
    expected = torch.stack([enumerated(blanks[b], labels[b], *size) for b, size in enumerate(sizes)])
    assert_close(found, expected)
    gradients = (torch.autograd.grad(each.sum() + 0 * labels.sum(), (blanks, labels)) for each in (found, expected))
    assert_close(*gradients)


def test_the_joiner_equals_the_full_softmax_without_holding_it():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, _, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    model, targets = Transducer(TranslatorConfig(symbols=500, upsampling=2, **SHAPE)), torch.randint(UNK, 500, (2, 12))
    model.gate.data.normal_()
    frames, _ = model(TOKENS, LENGTHS)
    with Largest() as largest:
        blanks, labels = model.lattice(frames, targets)
        (blanks.sum() + labels.sum()).backward()
    assert largest.size < labels.numel() * 500 / 5
    states, _ = model.predict(torch.nn.functional.pad(targets, (1, 0)))
    full = model.label_logits(frames.states[:, :, None] + states[:, None, :-1]).log_softmax(3)
    chosen = full.gather(3, (targets - UNK)[:, None, :, None].expand(-1, 10, -1, -1))[..., 0]
    assert_close(labels, chosen + (1 - blanks[..., :-1].exp()).log(), atol=1e-3, rtol=1e-4)


def test_a_wide_transducer_beam_finds_the_likeliest_translation():
    model = Transducer(TranslatorConfig(symbols=UNK + 2, upsampling=1, **SHAPE)).eval()
    tokens, lengths = torch.tensor([[0, 4, 2]]), torch.tensor([3])
    decoder = TransducerDecoder(models=[model], search=Search(beam=64, nbest=5, length_penalty=0))
    everything = [y for size in range(5) for y in itertools.product((UNK, UNK + 1), repeat=size)]
    scored = decoder(tokens.repeat(len(everything), 1), lengths.repeat(len(everything)), everything)
    expected = sorted((option for [option] in scored), key=lambda option: -option.score)[:5]
    assert sum(math.exp(option.score) for [option] in scored) < 1
    assert [option.tokens for option in decoder(tokens, lengths, [None])[0]] == [option.tokens for option in expected]
