"""One checkpoint with a label head decodes both ways, alike in fairseq and in each engine."""

from random import Random

import pytest
from sacrebleu import corpus_bleu

from nat_ctc import Translator
from nat_ctc.cli.export import export
from nat_ctc.runtime.cuda import TorchEngine
from nat_ctc.runtime.stored import Stored
from nat_ctc.text.lines import read_lines
from nat_ctc_data_prep import grammar
from tests.fairseq_tools import QUICK, column, generate, train


@pytest.fixture(scope="module")
def folder(data, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("head")
    schedule = "--lr-scheduler nat_cooldown --warmup-updates 10 --cooldown-updates 100 --max-update 150"
    flags = f"{QUICK} --label-context 2 --sampled-labels 100 --glancing 0 {schedule} --disable-validation"
    run = train(data, folder, f"{flags} --finetune-from-model {trained.best} --log-interval 50")
    assert run.stat("lr") == pytest.approx([0.01, 0.005, 0])
    export(run.last, folder / "exact")
    export(run.last, folder / "int8", data)
    return folder


@pytest.mark.parametrize(("beam", "head"), [(1, True), (1, False), (4, True)])
def test_fp32_equals_fairseq(data, folder, beam, head):
    output = generate(data, folder / "checkpoint_last.pt", f"--beam {beam} {'' if head else '--no-head'}")
    translator, sources = Translator(folder / "exact", beam=beam, head=head), [*read_lines(data / "text" / "test.en")]
    assert translator.translate(sources) == column(output, "D")
    assert [best.text for [best] in translator.candidates(sources)] == column(output, "D")


def test_the_engines_agree(data, folder, monkeypatch):
    sources = [*read_lines(data / "text" / "test.en")]
    exact, compiled = (Translator(folder / name).translate(sources) for name in ("exact", "int8"))
    assert corpus_bleu(compiled, [exact]).score > 85
    assert [Translator(folder / "int8").translate([line])[0] for line in sources[:5]] == compiled[:5]
    translator = Translator(folder / "exact")
    translator._engine = TorchEngine(Stored(folder / "exact"), "cpu", head=translator._head)
    assert translator.translate(sources) == exact
    monkeypatch.setattr("nat_ctc.runtime.cpu.find_spec", lambda _: None)  # as in the slim install
    assert corpus_bleu(Translator(folder / "int8").translate(sources), [compiled]).score > 90


def test_the_head_blends_less(folder):
    rng = Random(2)
    sentences = [grammar.sentence(rng) for _ in range(300)]

    def right(head):
        found = Translator(folder / "int8", head=head).translate([each.english for each in sentences])
        return sum(line in each.german for line, each in zip(found, sentences, strict=True))

    assert right(True) > right(False) + 20


def test_a_folder_holds_its_weights_once(folder):
    sizes = {path.name: path.stat().st_size for path in (folder / "int8").iterdir()}
    parameters = Stored(folder / "int8").manifest["parameters"]
    assert parameters < sizes["weights.safetensors"] < 1.4 * parameters
    assert not any(
        (folder / "int8" / "weights.safetensors").read_bytes()[-64:] in (folder / "int8" / name).read_bytes()
        for name in ("model.onnx", "program.safetensors")
    )
