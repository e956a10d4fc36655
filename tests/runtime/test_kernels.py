import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_bleu
from safetensors.numpy import save

from nat_ctc import Translator
from nat_ctc.exporting.graph import to_onnx
from nat_ctc.exporting.program import to_program
from nat_ctc.exporting.quantising import Range, calibrate, quantise_weight
from nat_ctc.exporting.weights import weight_file
from nat_ctc.models.translator import CtcTranslator, TranslatorConfig
from nat_ctc.runtime.engine import LONGEST
from nat_ctc.runtime.kernels import instruction_sets, loading
from nat_ctc.runtime.kernels.decoding import CompiledShortlist
from nat_ctc.runtime.kernels.program import Program
from nat_ctc.runtime.kernels.steps import STEP, Kind
from nat_ctc.runtime.onnx import Graph
from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.text.lines import read_lines

needs_kernels = pytest.mark.skipif(not loading.can_run(), reason="no AVX2")
V = 70
SHAPE = {"width": 32, "inner": 48, "heads": 2, "encoder_layers": 1, "decoder_layers": 1, "upsampling": 2}
SPARSE = {"width": 64, "inner": 192, "shift": 1.2}


@pytest.fixture(autouse=True)
def threads_for_any_batch(monkeypatch):
    monkeypatch.setattr("nat_ctc.runtime.kernels.program._THREAD_COST", 1)


def calibrated(shift=0, **shape):
    model = CtcTranslator(TranslatorConfig(symbols=V, **SHAPE | shape)).eval().requires_grad_(False)
    for parameter in model.parameters():  # so that no norm or bias is the identity
        parameter += 0.1 * torch.randn_like(parameter)
    for layer in (*model.encoder, *model.decoder):  # the greater the shift, the more of its ReLU activations are zero
        layer.feed_forward.norm.bias += 1
        layer.feed_forward.expand.weight -= layer.feed_forward.expand.weight.mean(1, True) + shift / model.config.width
    return model, calibrate(model, torch.randint(V, (8, 20)).tolist())


def program(model, ranges, threads=1, kernels=None):
    weights = weight_file(model, ranges).content
    return Program(kernels or loading.load_kernels(), save(to_program(model, ranges)), weights, V, threads)


def load_afresh():
    return loading._linked.__wrapped__(instruction_sets.chosen())


def graph_of(model, ranges):
    return Graph(to_onnx(model, ranges, True).SerializeToString(), weight_file(model, ranges).content, 1)


def batch(size, length, listed=V):
    return torch.randint(V, (size, length)).numpy(), torch.randint(V, (size, listed)).int().numpy()


@given(st.integers(1, 70), st.sampled_from(["normal", "equal", "halves", "outlier"]), st.integers(0, 999))
def test_no_sum_of_16_bits_can_overflow(depth, kind, seed):
    rng = np.random.default_rng(seed)
    normal, signs = rng.normal(size=(depth, 5)), rng.choice([-1, 1], 5)
    matrix = {
        "normal": normal,
        "equal": np.ones((depth, 5)) * signs,
        "halves": rng.choice([14.51, 15.51, 16.51], (depth, 5)) * signs,
        "outlier": normal**9,
    }[kind]
    weights, scales, _ = quantise_weight(matrix)
    assert np.all(np.abs(weights * scales - matrix) <= 0.501 * scales)
    assert 255 * 2 * np.abs(weights.astype(int)).max() < 2**15
    for members in ([k for k in range(depth) if (k // 16, k % 4 // 2) == (g, h)] for g in range(5) for h in (0, 1)):
        for sign in (1, -1):
            assert 255 * (sign * weights[members].astype(int)).clip(min=0).sum(0).max() < 2**15


@needs_kernels
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"decoder_layers": 0, "upsampling": 3},
        {"width": 48, "heads": 6, "upsampling": 1, "frame_positions": False},
        {"heads": 1, "intermediate_layers": (0,)},
        SPARSE,
        SPARSE | {"width": 128, "inner": 64, "shift": 4},
    ],
)
def test_the_kernels_agree_with_onnx_runtime_alone_in_a_batch_and_on_threads(shape):
    model, ranges = calibrated(**shape)
    graph, ours = graph_of(model, ranges), program(model, ranges, 3)
    shares = []
    assert (Kind.SPARSE in to_program(model, ranges)["steps"][:, 0]) == ("shift" in shape)
    for size, length, listed in [(1, 3, 16), (5, 8, V), (2, 33, 1), (3, 65, 32), (2, LONGEST, V)]:
        tokens, symbols = batch(size, length, listed)
        logits, expected = ours(tokens, symbols, False), graph(tokens, symbols, False)
        shares.append(np.isclose(logits, expected, atol=1e-5).mean())
        np.testing.assert_allclose(logits, expected, atol=0.1)
        assert np.array_equal(logits, ours(tokens, symbols, True))
        assert np.array_equal(logits[-1:], ours(tokens[-1:], symbols[-1:], False))
    assert np.mean(shares) > 0.5  # now and then an input rounds to the other byte; elsewhere the sums are the same


@pytest.mark.parametrize("instructions", instruction_sets.supported()[1:], ids=lambda each: each.name)
def test_every_instruction_set_gives_the_bits_of_the_fastest(instructions):
    # Between them: whole and partial blocks of columns, heads of 8, 16 and 40, and every kind of step.
    conditioned = {"width": 80, "inner": 144, "intermediate_layers": (0,), "self_conditioning": True}
    kernels, fastest = loading.load_kernels(instructions), loading.load_kernels(instruction_sets.supported()[0])
    for shape in SPARSE | {"heads": 4}, {"width": 16}, conditioned:
        parts = calibrated(**shape)
        ours, expected = program(*parts, kernels=kernels), program(*parts, kernels=fastest)
        for size, length, listed in [*((1, length, 16) for length in range(1, 8)), (3, 17, V), (1, LONGEST, 128)]:
            tokens, symbols = batch(size, length, listed)
            assert np.array_equal(ours(tokens, symbols, False), expected(tokens, symbols, False))


@needs_kernels
def test_an_engine_that_the_processor_lacks_is_refused(exported, monkeypatch):
    monkeypatch.setenv("NAT_CTC_ENGINE", "neon")
    with pytest.raises(ValueError, match=r"NAT_CTC_ENGINE is neon.*avx2, onnx"):
        Translator(exported)


@needs_kernels
@given(st.integers(1, 200), st.integers(1, 9), st.integers(1, 4), st.integers(1, 20), st.integers(0, 999))
def test_the_compiled_shortlist_equals_numpys(vocabulary, per_token, size, length, seed):
    rng = np.random.default_rng(seed)
    shortlist = Shortlist(rng.random(vocabulary) < 0.1, rng.integers(vocabulary, size=(vocabulary, per_token)))
    tokens = rng.integers(vocabulary, size=(size, length))
    symbols, sizes = CompiledShortlist(loading.load_kernels(), shortlist)(tokens)
    assert np.array_equal(symbols, shortlist(tokens)[0]) and sizes == shortlist(tokens)[1]


@needs_kernels
def test_the_kernels_run_self_conditioned_models_however_their_lists_are_padded():
    model, ranges = calibrated(decoder_layers=3, intermediate_layers=(0, 2), self_conditioning=True)
    ours, tokens = program(model, ranges, 3), batch(3, 9)[0]
    symbols = np.stack([np.sort(np.random.default_rng(seed).permutation(V)[:20]) for seed in range(3)]).astype(np.int32)
    logits = ours(tokens, symbols, False)
    np.testing.assert_allclose(logits, graph_of(model, ranges)(tokens, symbols, False), atol=0.1)
    assert np.array_equal(logits, ours(tokens, np.pad(symbols, ((0, 0), (0, 28)), "edge"), True)[..., :20])
    model.conditioner.weight.zero_()
    assert not np.allclose(logits, program(model, ranges)(tokens, symbols, False), atol=0.1)


@needs_kernels
def test_the_largest_products_are_exact():
    model, ranges = calibrated(encoder_layers=0, decoder_layers=0)
    signs = torch.tensor([1.0, -1.0]).repeat(V // 2)
    model.embedding.weight[:] = signs[:, None]
    model.output_norm.weight[:], model.output_norm.bias[:] = 0, 1  # every input is the byte 255
    ranges[model.embedding.weight] = Range(0, 1, 0)
    weights, scales, _ = quantise_weight(model.embedding.weight.numpy().T)
    tokens, symbols = batch(1, 4)
    expected = (weights.sum(0) * scales)[symbols]
    assert np.allclose(program(model, ranges)(tokens, symbols, False), expected)
    assert np.allclose(graph_of(model, ranges)(tokens, symbols, False), expected)


@needs_kernels
@pytest.mark.parametrize("bias", [-99, 0, 99])
def test_skipping_zeros_changes_nothing_even_if_all_or_none_are(monkeypatch, bias):
    model, ranges = calibrated(**SPARSE)
    model.encoder[0].feed_forward.expand.weight += bias / model.config.width / 10
    sparse, (tokens, symbols) = program(model, ranges), batch(3, 11)
    monkeypatch.setattr("nat_ctc.exporting.program.SPARSE", 1)
    assert np.array_equal(sparse(tokens, symbols, False), program(model, ranges)(tokens, symbols, False))


@needs_kernels
def test_callers_with_more_helpers_than_cores_all_finish():
    ours, (tokens, symbols) = program(*calibrated(), 8), batch(2, 20)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: ours(tokens, symbols, True), range(60)))
    assert all(np.array_equal(logits, ours(tokens, symbols, False)) for logits in results)


@pytest.mark.parametrize("shape", [{"width": 24}, {"inner": 40}, {"heads": 8}, {"cross_attention": True}])
def test_other_shapes_are_left_to_onnx_runtime(shape):
    assert to_program(*calibrated(**shape)) is None


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (Kind.EMBED, "outputs", 4096),
        (Kind.POSITIONS, "rate", 99),
        (Kind.ADD, "count", 0),
        (Kind.ADD, "other", -1),
        (Kind.NORM, "quantiser", 2**63 - 1),
        (Kind.ATTEND, "count", 3),
        (Kind.PRODUCT, "inputs", 2**62),
        (Kind.PRODUCT, "matrix", 10**6),
        (Kind.PRODUCT, "kind", 99),
        (Kind.SCORE, "kind", Kind.ADD),
        (Kind.LIST, "kind", Kind.NORM),
        (Kind.SPARSE, "source", 9),
    ],
)
def test_steps_that_would_leave_their_memory_are_refused(kind, field, value):
    tensors = to_program(*(parts := calibrated(**SPARSE)))
    tensors["steps"][tensors["steps"][:, 0] == kind, STEP.names.index(field)] = value
    with pytest.raises(ValueError, match="are damaged"):
        Program(None, save(tensors), weight_file(*parts).content, V, 1)


@needs_kernels
def test_both_engines_translate_alike(exported, data, monkeypatch):
    sources, found = list(read_lines(data / "text" / "test.en")), []
    for engine, network in ("", Program), ("onnx", Graph):
        monkeypatch.setenv("NAT_CTC_ENGINE", engine)
        translator = Translator(exported)
        assert isinstance(translator._engine._network, network)
        found.append(translator.translate(sources))
    assert corpus_bleu(found[0], found[1:]).score > 95


@needs_kernels
def test_a_program_can_be_copied_and_does_without_threads_that_are_refused(monkeypatch):
    ours, (tokens, symbols) = program(*calibrated(), 3), batch(2, 9)
    expected = ours(tokens, symbols, True)
    monkeypatch.setattr("threading.Thread.start", Mock(side_effect=RuntimeError("can't start new thread")))
    assert np.array_equal(copy.deepcopy(ours)(tokens, symbols, True), expected)


@needs_kernels
def test_a_user_without_a_home_gets_onnx_runtime(monkeypatch, caplog):
    monkeypatch.setattr(loading, "user_cache_path", Mock(side_effect=RuntimeError("no home directory")))
    assert load_afresh() is None and "no home directory" in caplog.text


@needs_kernels
def test_a_damaged_cache_is_made_again_and_without_one_onnx_runtime_serves(tmp_path, monkeypatch, caplog):
    def load(cache, python):
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        monkeypatch.setattr(sys, "executable", python)
        return load_afresh()

    python, parts, (tokens, symbols) = sys.executable, calibrated(), batch(2, 9)
    expected = program(*parts)(tokens, symbols, False)
    (tmp_path / "file").touch()
    assert load(tmp_path / "file", python) is None and str(tmp_path / "file") in caplog.text
    assert load(tmp_path, "true") is None and "true did not compile them" in caplog.text
    [cached] = (tmp_path / "nat-ctc").iterdir()
    cached.write_bytes(b"torn")
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    for kernels in (load(tmp_path, python), load(tmp_path, "false")):
        assert np.array_equal(program(*parts, kernels=kernels)(tokens, symbols, False), expected)
