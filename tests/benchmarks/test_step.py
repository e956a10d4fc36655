import torch

from benchmarks.step import ours, stock
from nat_ctc.models.translator import SIZES, CtcTranslator, TranslatorConfig
from nat_ctc.training.objective import Batch


def test_both_sides_compute_the_same_loss():
    model = CtcTranslator(TranslatorConfig(symbols=30, upsampling=2, **SIZES["tiny"])).eval()
    (sources, targets), lengths = torch.randint(4, 30, (2, 3, 5)), torch.full((3,), 5)
    batch = Batch(sources, lengths, targets, lengths)
    torch.testing.assert_close(ours(model, batch), stock(model, batch), rtol=1e-4, atol=0)
