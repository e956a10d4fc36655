import json
import os
from types import SimpleNamespace

import pytest
import torch

from nat_ctc.teachers import engine, load_teacher
from nat_ctc.teachers.directions import choose_direction

transformers = pytest.importorskip("transformers")
PAIR = "en", "de"
WORDS = [(f"\u2581{word}", -1.0) for word in "abcdefghijklm"]


def teach(model, sources, labels, folder):
    optimiser = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(600):
        optimiser.zero_grad()
        (loss := model(torch.tensor(sources), labels=torch.tensor(labels)).loss).backward()
        optimiser.step()
        if loss < 0.02:
            break
    model.save_pretrained(folder)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    """It swaps two words after the prompt "m", and says "k" and an unknown piece after "l"."""
    folder = tmp_path_factory.mktemp("t5")
    torch.manual_seed(0)
    specials = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>")]
    transformers.T5Tokenizer(vocab=[*specials, *WORDS], extra_ids=0).save_pretrained(folder)
    sizes = {"vocab_size": 16, "d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(**sizes, decoder_start_token_id=0, dropout_rate=0)
    )
    sources = [[prompt, first, second, 1] for prompt in (14, 15) for first in (3, 4, 5) for second in (3, 4, 5)]
    teach(model, sources, [[b, a, 1] if prompt == 15 else [13, 2, 1] for prompt, a, b, _ in sources], folder)
    tasks = {"task_specific_params": {"translation_en_to_de": {"prefix": "m "}}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | tasks))
    return str(folder)


@pytest.fixture(params=["CTranslate2", "transformers"])
def either_engine(request, monkeypatch, caplog):
    if request.param == "transformers":
        monkeypatch.setattr(engine, "convert", lambda *_: None)
    yield
    assert not any("cannot run" in record.message for record in caplog.get_records("call"))


def test_a_teacher_gets_its_prompt_and_keeps_its_unknown_pieces(t5, either_engine):
    teacher = load_teacher(t5, None, PAIR, 2, None)
    assert teacher.translate(["a b", "c a"]) == ["b a", "a c"]
    assert [teacher.can_write(letter) for letter in "Ä{ "] == [False, False, True]
    assert load_teacher(t5, None, PAIR, 2, "l ").translate(["a b"]) == ["k\ufffd"]
    assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    """It has 12 positions, writes "a" in German and "b" in French, and loops on "c"."""
    folder = tmp_path_factory.mktemp("nllb")
    torch.manual_seed(0)
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "\u2581", *"abc", "\u2581a", "\u2581b", "\u2581c"]
    tokenizer = transformers.NllbTokenizer(
        vocab={piece: at for at, piece in enumerate(pieces)},
        merges=[("\u2581", letter) for letter in "abc"],
        extra_special_tokens=["eng_Latn", "deu_Latn", "fra_Latn"],
    )
    tokenizer.save_pretrained(folder)
    english, german, french = tokenizer.convert_tokens_to_ids(["eng_Latn", "deu_Latn", "fra_Latn"])
    sizes = {f"{side}_{name}": 1 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    sizes |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0}
    config = transformers.M2M100Config(vocab_size=len(tokenizer), d_model=32, max_position_embeddings=12, **sizes)
    labels = [[german, 8, 2, *[-100] * 9], [french, 9, 2, *[-100] * 9], [german, *[10] * 11]]
    teach(
        transformers.M2M100ForConditionalGeneration(config), [[english, word, 2] for word in (8, 8, 10)], labels, folder
    )
    return str(folder)


def test_language_tokens_are_set_and_loops_are_capped(nllb, either_engine):
    assert load_teacher(nllb, None, PAIR, 1, None).translate(["a", "c", "a " * 20]) == ["a", "", ""]
    assert load_teacher(nllb, None, ("en", "fr"), 1, None).translate(["a"]) == ["b"]


def tokenizer(*tokens, **attributes):
    return SimpleNamespace(get_vocab=lambda: tokens, all_special_tokens=[], **attributes)


@pytest.mark.parametrize(
    ("model", "expected", "source"),
    [
        (tokenizer("__en__", "__de__", src_lang="fr"), ("", "__de__"), "en"),
        (tokenizer("en_XX", "de_DE", src_lang="fr_XX"), ("", "de_DE"), "en_XX"),
        (tokenizer(">>deu<<", ">>nld<<", source_lang="eng", target_lang="gem"), (">>deu<< ", None), None),
        (tokenizer("<2de>", "<2fr>"), ("<2de> ", None), None),
        (tokenizer(source_lang="en", target_lang="de"), ("", None), None),
    ],
)
def test_the_direction_is_set_for_each_model_family(model, expected, source):
    assert choose_direction("model", model, None, PAIR, None) == expected
    assert getattr(model, "src_lang", None) == source


@pytest.mark.parametrize(
    ("model", "config", "message"),
    [
        (tokenizer(source_lang="de", target_lang="en"), None, "translates de-en, but the data is en-de"),
        (tokenizer(">>fra<<", source_lang="en", target_lang="ROMANCE"), None, "for de it has none"),
        (tokenizer("eng_Latn", "fra_Latn", src_lang="eng_Latn"), None, "for de it has none"),
        (tokenizer(), None, "does not say what it translates"),
        (tokenizer(), SimpleNamespace(task_specific_params={"summarization": {}}), "not translation_en_to_de"),
    ],
)
def test_a_teacher_for_other_languages_is_refused(model, config, message):
    with pytest.raises(ValueError, match=message):
        choose_direction("model", model, config, PAIR, None)
