from functools import partial
from unittest import mock

import pytest
import sacrebleu
import torch

from nat_ctc import Translator
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.teachers import drafts, engine, load_teacher
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import PLACEHOLDERS
from nat_ctc_data_prep import grammar
from tests.fairseq_tools import column, generate, in_process

PAIR = "en", "de"


@pytest.mark.parametrize("copies", [1, 2])
def test_ctranslate2_and_ensembles_translate_as_fairseq_does(data, teacher, copies):
    expected = column(generate(data, teacher.best, "--beam 1 --max-len-a 3 --max-len-b 20"), "D")
    translate = load_teacher(":".join([str(teacher.best)] * copies), None, PAIR, 1, None).translate
    found = translate(list(read_lines(data / "text" / "test.en")))
    ended = [(line, theirs) for line, theirs in zip(found, expected, strict=True) if line]  # a loop gives nothing
    assert len(ended) >= 38 and all(line == theirs for line, theirs in ended)


def test_unsuitable_teachers_are_reported(data, teacher, trained):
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
    assert load_teacher(str(teacher.best), data, PAIR, 8, None, student).translate(lines) == expected


def test_drafts_need_a_language_model_and_a_checkpoint(data, teacher, exported, arpa_file, tmp_path):
    command = "nat-ctc", "distill", data, "--out", tmp_path / "out", "--drafts", exported, "--teacher"
    with pytest.raises(ValueError, match="--drafts and --arpa go together"):
        in_process(*command, teacher.best)
    with pytest.raises(ValueError, match="Only a fairseq teacher"):
        in_process(*command, "google-t5/t5-small", "--arpa", arpa_file)


def test_without_a_teacher_the_best_draft_is_used(data, exported, arpa_file, tmp_path):
    command = "nat-ctc", "distill", data, "--out", tmp_path / "out"
    with pytest.raises(ValueError, match="Give --teacher, or --drafts"):
        in_process(*command)
    in_process(*command, "--drafts", exported, "--arpa", arpa_file)
    sources, targets = ([*read_lines(tmp_path / "out" / "text" / f"train.{side}")][:50] for side in PAIR)
    assert Translator(exported, arpa=arpa_file).translate(sources) == targets


def test_a_teacher_reads_drafts_with_placeholders(data, teacher, exported, arpa_file, monkeypatch):
    seen = []
    monkeypatch.setattr(drafts, "score", lambda _, *pair: seen.append(pair) or [0.0] * len(pair[1]))
    student = Translator(exported, arpa=arpa_file)
    load_teacher(str(teacher.best), None, PAIR, 8, None, student).translate(["The dog sees 1,177 cats."])
    [(sources, targets)] = seen
    assert all(PLACEHOLDERS[0] in ids for ids in (*sources.tolist(), *targets))


def test_int8_costs_little(teacher):
    lines, references = map(list, zip(*grammar.pairs(1000), strict=True))
    rounded, exact = (load_teacher(str(teacher.best), None, PAIR, 1, None, int8=int8) for int8 in (True, False))
    scores = [sacrebleu.corpus_bleu(each.translate(lines), [references]).score for each in (rounded, exact)]
    assert scores[0] > 0.9 * scores[1] > 20


def test_the_remedy_for_a_missing_cublas_is_named(monkeypatch, caplog):
    converter = mock.Mock()
    converter.convert.side_effect = RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
    assert engine.convert(converter, 1) is None
    assert "pip install nvidia-cublas-cu12" in caplog.text
