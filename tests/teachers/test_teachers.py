import json
from functools import partial

import pytest
import sacrebleu
import torch

from nat_ctc import Translator
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.teachers import engine, load_teacher
from nat_ctc.text.lines import read_lines
from tests.fairseq_tools import column, generate, in_process

PAIR = "en", "de"


@pytest.mark.parametrize("copies", [1, 2])
def test_ctranslate2_and_ensembles_translate_as_fairseq_does(data, teacher, copies):
    expected = column(generate(data, teacher.best, "--beam 1 --max-len-a 3 --max-len-b 20"), "D")
    translate = load_teacher(":".join([str(teacher.best)] * copies), data, PAIR, 1, None)
    found = translate(list(read_lines(data / "text" / "test.en")))
    assert sacrebleu.corpus_bleu(found, [expected]).score > 99


def test_unfit_teachers_are_named(data, teacher, trained):
    with pytest.raises(ValueError, match="translates en-de, but the data is de-en"):
        load_teacher(str(teacher.best), data, ("de", "en"), 1, None)
    with pytest.raises(ValueError, match="itself a CTC model"):
        load_teacher(str(trained.best), data, PAIR, 1, None)


def test_a_teacher_chooses_the_draft_with_the_best_joint_score(data, teacher, exported, arpa_file):
    lines, student = list(read_lines(data / "text" / "test.en")), Translator(exported, arpa=arpa_file)
    hub = load_hub([teacher.best], data, max_tokens=1000)

    def merit(line, draft):
        source, target = (torch.tensor([[*ids, 2]]) for ids in hub.tgt_dict.subwords.encode([line, draft.text]))
        logits, _ = hub.models[0](source, torch.tensor([source.shape[1]]), target.roll(1))
        total = -torch.nn.functional.cross_entropy(logits[0], target[0], reduction="sum").item()
        return draft.score + 0.4 * (total + 1.5 * target.numel())

    drafts = zip(lines, student.candidates(lines, 4), strict=True)
    expected = [max(own, key=partial(merit, line)).text for line, own in drafts]
    assert expected != student.translate(lines)
    assert load_teacher(str(teacher.best), data, PAIR, 8, None, student)(lines) == expected


def test_drafts_need_a_language_model_and_a_checkpoint(data, teacher, exported, arpa_file, tmp_path):
    command = "nat-ctc", "distill", data, "--out", tmp_path / "out", "--drafts", exported, "--teacher"
    with pytest.raises(ValueError, match="--drafts and --arpa go together"):
        in_process(*command, teacher.best)
    with pytest.raises(ValueError, match="Only a fairseq teacher"):
        in_process(*command, "google-t5/t5-small", "--arpa", arpa_file)


def test_without_a_teacher_the_best_draft_stands(data, exported, arpa_file, tmp_path):
    command = "nat-ctc", "distill", data, "--out", tmp_path / "out"
    with pytest.raises(ValueError, match="Give --teacher, or --drafts"):
        in_process(*command)
    in_process(*command, "--drafts", exported, "--arpa", arpa_file)
    sources, targets = ([*read_lines(tmp_path / "out" / "text" / f"train.{side}")][:50] for side in PAIR)
    assert Translator(exported, arpa=arpa_file).translate(sources) == targets


def test_a_hugging_face_teacher_gets_its_prompt_in_either_engine(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    pieces = ["<pad>", "</s>", "<unk>", *(f"\u2581{word}" for word in "abcdefghijklm")]
    transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0).save_pretrained(tmp_path)
    sizes = {"vocab_size": 16, "d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(**sizes, decoder_start_token_id=0, dropout_rate=0)
    )
    # Teach it to swap two words, and to say so only after the prompt "m".
    words = torch.cartesian_prod(torch.arange(3, 6), torch.arange(3, 6), torch.tensor([14, 15]))
    end, optimiser = torch.ones(18, 1).long(), torch.optim.Adam(model.parameters(), 0.01)
    labels = torch.cat([torch.where(words[:, 2:] == 15, words[:, [1, 0]], 13), end], 1)
    for _ in range(150):
        optimiser.zero_grad()
        model(torch.cat([words[:, [2, 0, 1]], end], 1), labels=labels).loss.backward()
        optimiser.step()
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"task_specific_params": {"translation_en_to_de": {"prefix": "m "}}})
    )
    assert load_teacher(str(tmp_path), tmp_path, PAIR, 2, None)(["a b", "c a"]) == ["b a", "a c"]
    with pytest.raises(ValueError, match="not translation_en_to_fr"):
        load_teacher(str(tmp_path), tmp_path, ("en", "fr"), 2, None)
    monkeypatch.setattr(engine, "convert", lambda *_: None)
    assert load_teacher(str(tmp_path), tmp_path, PAIR, 2, None)(["a b", "c a"]) == ["b a", "a c"]
    assert load_teacher(str(tmp_path), tmp_path, PAIR, 2, "l ")(["a b"]) == ["k k"]
