"""An export is the model, or it is not published."""

import pytest
import torch

from nat_ctc import Translator
from nat_ctc.exporting.folder import export
from nat_ctc.models.layers import Encoded
from nat_ctc.models.translator import CtcTranslator, TranslatorConfig
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import Subwords
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.prior import LabelPrior


def variant(data, change):
    class Variant(CtcTranslator):
        def frames(self, tokens, source):
            frames, origins = super().frames(tokens, source)
            return Encoded(change(frames.states), frames.lengths), origins

    shape = {"width": 32, "inner": 32, "heads": 2, "encoder_layers": 1, "decoder_layers": 0, "upsampling": 2}
    subwords = Subwords.load(data)
    return Variant(TranslatorConfig(symbols=len(subwords), **shape)), Segmenter(subwords, ("en", "de"), True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: torch.cat(x.chunk(2, 2)[::-1], 2), "uses chunk"),
        (lambda x: torch.stack([x, x]).mean(0), "uses stack"),
        (lambda x: torch.cat(tensors=[x]), "uses cat"),
        (lambda x: x * x.sum().item(), "uses sum"),
        (lambda x: x * torch.tensor(x.tolist()), "uses tolist"),
        (lambda x: x + torch.arange(x.shape[1]).flip(0)[:, None] * torch.eye(32)[0], "differs from the model"),
    ],
)
def test_what_cannot_be_traced_is_refused(data, tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        export(*variant(data, change), None, tmp_path / "model", int8=False, shortlist=False)
    assert not any(tmp_path.iterdir())


def test_a_variants_frames_serve_training_decoding_and_export(data, tmp_path):
    calls = []
    model, segmenter = variant(data, lambda x: calls.append(x) or x * x)
    tokens, lengths = torch.tensor([[0, 300, 2]]), torch.tensor([3])
    Objective()(model, LabelPrior(model.config.symbols), Batch(tokens, lengths, tokens[:, 1:2], torch.tensor([1])))
    assert len(calls) == 1
    export(model, segmenter, None, tmp_path / "model", int8=False, shortlist=False)
    with pytest.raises(ValueError, match="layers of its own"):
        Translator(tmp_path / "model", device="cuda")
