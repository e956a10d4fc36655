import pytest
import torch
from torch.testing import assert_close

from nat_ctc.models.translator import CtcTranslator, TranslatorConfig

SIZES = {"symbols": 20, "width": 16, "inner": 24, "heads": 2, "encoder_layers": 1, "decoder_layers": 2, "upsampling": 3}
VARIANTS = [
    {},
    {"decoder_layers": 0},
    {"cross_attention": True, "frame_positions": False},
    {"cross_attention": True, "intermediate_layers": (0, 1), "self_conditioning": True},
    {"source_symbols": 30, "width": 12},
]


def build(**options):
    torch.manual_seed(0)
    return CtcTranslator(TranslatorConfig(**SIZES | options)).eval()


@pytest.mark.parametrize("options", VARIANTS)
def test_a_sentence_ignores_its_padding_and_neighbours(options):
    model, tokens = build(**options), torch.randint(20, (2, 9))
    together, alone = model(tokens, torch.tensor([9, 4]))[0], model(tokens[1:, :4], torch.tensor([4]))[0]
    assert together.lengths.tolist() == [27, 12]
    assert_close(together.states[1:, :12], alone.states)


def test_intermediate_heads_change_the_output_only_when_fed_back():
    inputs = torch.randint(20, (1, 5)), torch.tensor([5])
    plain = build()(*inputs)[0].states
    assert_close(build(intermediate_layers=(1,))(*inputs)[0].states, plain)
    assert not torch.allclose(build(intermediate_layers=(1,), self_conditioning=True)(*inputs)[0].states, plain)
