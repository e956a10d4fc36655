import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sacrebleu import corpus_bleu

from nat_ctc import Translator
from nat_ctc.cli.export import export as export_command
from nat_ctc.exporting.folder import export
from nat_ctc.models.translator import CtcTranslator, Head, TranslatorConfig
from nat_ctc.runtime.cpu import CpuEngine
from nat_ctc.runtime.cuda import TorchEngine
from nat_ctc.runtime.stored import Stored
from nat_ctc.text.lines import MAX_LINE_BYTES, read_lines
from nat_ctc.text.segments import MOST_TOKENS, Segmenter
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep import grammar
from tests.fairseq_tools import column, generate, interactive

ODD = ["", "  ", "5", "The dog sees 1177 cats 🙂. A man buys a book!", "a <s> b </s> \u2581 ½ Ωμέγα", "the dog " * 300]
VARIANTS = {
    "plain": {},
    "deep encoder": {"decoder_layers": 0, "upsampling": 3},
    "cross-attention": {"cross_attention": True, "frame_positions": False},
    "self-conditioned": {"self_conditioning": True, "intermediate_layers": (0, 1)},
}


@pytest.fixture(scope="module")
def sources(data):
    return list(read_lines(data / "text" / "test.en"))


@pytest.fixture(scope="module")
def exact(data, trained, tmp_path_factory):
    export_command(trained.best, folder := tmp_path_factory.mktemp("exact") / "model")
    return folder


@pytest.mark.parametrize("beam", [1, 4])
def test_fp32_without_a_shortlist_equals_fairseq(data, trained, exact, sources, beam):
    translator, output = Translator(exact, beam=beam), generate(data, trained.best, f"--beam {beam} --nbest {beam}")
    found = [candidate for candidates in translator.candidates(sources, beam) for candidate in candidates]
    assert [candidate.text for candidate in found] == column(output, "D")
    assert [candidate.score for candidate in found] == pytest.approx(
        [float(x) * np.log(2) for x in column(output, "D", 0)], abs=1e-4
    )
    assert translator.translate(sources) == column(output, "D")[::beam]
    assert translator.translate(ODD) == column(interactive(data, trained.best, ODD, f"--beam {beam}"), "D")


def test_int8_and_the_shortlist_change_little(exported, exact):
    sources = [source for source, _ in grammar.pairs(1000)]  # with few, chance moves the score by several points
    assert corpus_bleu(Translator(exported).translate(sources), [Translator(exact).translate(sources)]).score > 90


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_exports_and_ignores_its_neighbours(data, tmp_path, monkeypatch, variant):
    monkeypatch.setattr("nat_ctc.exporting.folder._CALIBRATION", 30)
    monkeypatch.setattr("nat_ctc.runtime.kernels.loading.is_fastest", lambda: False)
    shape = {"width": 32, "inner": 48, "heads": 2, "encoder_layers": 1, "decoder_layers": 2, "upsampling": 2}
    subwords = Subwords.load(data)
    model = CtcTranslator(TranslatorConfig(symbols=len(subwords), **shape | VARIANTS[variant])).eval()
    for name, options in (("fp32", {"int8": False}), ("int8", {}), ("whole", {"int8": False, "shortlist": False})):
        export(model, Segmenter(subwords, ("en", "de"), True), data, tmp_path / name, **options)
    engines = {name: CpuEngine(Stored(tmp_path / name), 1) for name in ("fp32", "int8", "whole")}
    assert (tmp_path / "int8" / "program.safetensors").exists() == (variant != "cross-attention")
    for length in (3, 20, MOST_TOKENS + 2):
        tokens = torch.randint(260, len(subwords), (3, length))
        expected = model.logits(Head(model(tokens, torch.full((3,), length))[0].states)).detach().numpy()
        checks = [(engines["whole"], 1e-4), (TorchEngine(Stored(tmp_path / "int8"), "cpu"), 0.2)]
        for engine, tolerance in [*checks, (engines["fp32"], 0.01), (engines["int8"], 0.3)]:
            for b, (symbols, logits) in enumerate(engine.logits(tokens.numpy(), everything=True)):
                np.testing.assert_allclose(logits, expected[b][:, symbols], atol=tolerance)
        for b, (symbols, logits) in enumerate(engines["int8"].logits(tokens.numpy(), everything=False)):
            [alone] = engines["int8"].logits(tokens[b : b + 1].numpy(), everything=False)
            assert np.array_equal(symbols, alone[0]) and np.array_equal(logits, alone[1])


def test_threads_and_batches_change_nothing(exported, sources):
    translator, lines = Translator(exported, threads=2), [*ODD, *sources]
    alone = [translator.translate([line])[0] for line in lines]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(translator.translate, [lines * 5] * 8)) == [alone * 5] * 8
    assert alone[:3] == ["", "", "5"]
    assert translator.translate([f"{sources[0]}\r\n\n{sources[1]}  {sources[2]}"]) == [
        "{}\n\n{} {}".format(*alone[6:9])
    ]
    assert translator.translate([]) == []


def test_tokens_spell_the_text_and_have_probabilities(exported, sources):
    for [candidate] in Translator(exported).candidates([*ODD, *sources]):
        assert "".join(candidate.tokens).strip() == candidate.text
        assert len(candidate.confidences) == len(candidate.tokens)
        assert all(0 < confidence <= 1 for confidence in candidate.confidences)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_the_torch_engine_translates_as_onnx_runtime_does(exact, sources, device):
    translator, expected = Translator(exact), Translator(exact).translate(sources)
    translator._engine = TorchEngine(Stored(exact), device)
    for found in (translator.translate(sources), [best.text for [best] in translator.candidates(sources)]):
        assert corpus_bleu(found, [expected]).score > 95


def test_mistakes_are_named(exported):
    translator = Translator(exported)
    for texts, error, message in [
        ("A dog.", TypeError, "not one string"),
        ([None], TypeError, "Text 0 is a NoneType"),
        (["", "\ud800"], ValueError, "Text 1 holds half"),
        (["a" * (MAX_LINE_BYTES + 1)], ValueError, "longer than"),
    ]:
        with pytest.raises(error, match=message):
            translator.translate(texts)
    for options, message in [
        ({"beam": 0}, "at least 1"),
        ({"device": "tpu"}, "cpu, cuda"),
        ({"device": "cuda:99"}, "no GPU"),
    ]:
        with pytest.raises(ValueError, match=message):
            Translator(exported, **options)
    with pytest.raises(ValueError, match="nbest must be"):
        translator.candidates(["A dog."], 2)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.onnx", lambda data: data[:-9] + b"x" * 9, "model.onnx is missing or damaged"),
        ("program.safetensors", lambda data: data[:-9] + b"x" * 9, "program.safetensors is missing or damaged"),
        ("subwords.model", lambda data: data[:99], "subwords.model is missing or damaged"),
        ("shortlist.safetensors", None, "shortlist.safetensors is missing or damaged"),
        ("nat-ctc.json", lambda data: data[:50], "nat-ctc.json is damaged"),
        ("nat-ctc.json", lambda data: data.replace(b'"upsampling": 2', b'"upsampling": 3'), "nat-ctc.json is damaged"),
        ("nat-ctc.json", lambda data: json.dumps(json.loads(data) | {"format": 99}).encode(), "Upgrade nat-ctc"),
        ("nat-ctc.json", lambda data: data.replace(b'"model"', b'"data"'), "is a data folder"),
        ("nat-ctc.json", None, "not a model folder made by nat-ctc"),
    ],
)
def test_a_damaged_newer_or_foreign_folder_is_refused(exported, tmp_path, name, damage, message):
    path = shutil.copytree(exported, tmp_path / "model") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(ValueError, match=message):
        Translator(tmp_path / "model")
