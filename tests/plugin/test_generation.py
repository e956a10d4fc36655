"""The stock decoding commands, on a model that has learnt the grammar."""

import math
import re
import shutil

import pytest
import sacrebleu
from fairseq.models import BaseFairseqModel

from nat_ctc.recipes.commands import user_dir
from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc_data_prep.prepare import prepare
from tests.fairseq_tools import QUICK, TASK, Run, column, fairseq, generate, interactive, train


def text(data, name):
    return list(read_lines(data / "text" / name))


def scores(output):
    return [float(score) for score in column(output, "D", 0)]


def test_every_bleu_is_the_same_figure(data, trained):
    output = generate(data, trained.best, "--gen-subset valid")
    bleu = sacrebleu.corpus_bleu(column(output, "D"), [text(data, "valid.de")]).score
    validated = Run(fairseq("validate", f"{data} {TASK} --path {trained.best} --max-tokens 300"), None, None)
    printed = float(re.search(r"beam=5: BLEU = ([\d.]+)", output)[1])
    assert bleu > 40
    assert round(bleu, 2) == printed == max(trained.stat("valid_bleu")) == validated.stat("valid_bleu")[-1]
    assert column(output, "S") == text(data, "valid.en")
    assert column(output, "T") == text(data, "valid.de")


@pytest.mark.parametrize("beam", [1, 5])
def test_every_interface_and_batching_gives_the_same_text(data, trained, beam):
    sources, expected = text(data, "test.en"), column(generate(data, trained.best, f"--beam {beam}"), "D")
    for flags in ("--batch-size 1", "--left-pad-source", "--left-pad-target", "--post-process sentencepiece"):
        assert column(generate(data, trained.best, f"--beam {beam} {flags}"), "D") == expected
    assert column(interactive(data, trained.best, sources, f"--beam {beam}"), "D") == expected
    hub = BaseFairseqModel.from_pretrained(
        str(trained.best.parent), trained.best.name, str(data), user_dir=str(user_dir())
    )
    assert hub.translate(sources, beam=beam) == expected


def test_odd_lines_keep_their_place_and_their_text(data, trained):
    odd = ["", "   ", "a <s> b </s> <pad> <unk> <0x41> \u2581 ½ 🙂", "the dog " * 700]
    lines = ["\ufeffThe dog sees a cat.\r", *odd, "The dog\rsees\u2028a\x85cat."]
    output = interactive(data, trained.best, lines, "--buffer-size 9 --max-tokens 500 --print-alignment")
    [alone] = column(interactive(data, trained.best, ["The dog sees a cat."]), "D")
    first, empty, blank, _, long, last = column(output, "D")
    assert (first, empty, blank, last) == (alone, "", "", alone)
    assert long
    assert column(output, "S")[3] == odd[2]


def test_an_input_file_is_read_as_standard_input_is(data, trained, tmp_path):
    (tmp_path / "in").write_bytes("\ufeffThe dog\rsees a cat.\r\n\r\nThe dog sees\x0ca cat.".encode())
    [alone] = column(interactive(data, trained.best, ["The dog sees a cat."]), "D")
    assert column(interactive(data, trained.best, [], f"--input {tmp_path}/in"), "D") == [alone, "", alone]


@pytest.mark.parametrize("model", ["trained", "teacher"])
def test_facts_and_sentences_survive_any_generator(data, model, request):
    facts = ["1177", "https://example.org/a?b=1", "🙂", "Ωμέγα", "%s", "{name}"]
    lines = ["The dog sees a cat.", "A man buys a book.", f"The dog sees {' '.join(facts)} today.", "5", ""]
    lines += [" ".join(lines[:2]), " ".join(lines[:1] * 800)]
    output = interactive(data, request.getfixturevalue(model).best, lines, "--beam 2 --nbest 2 --print-alignment")
    found = dict(reversed(re.findall(r"^D-(\d)\t\S+\t(.*)", output, re.MULTILINE)))
    assert all(found["2"].count(fact) == 1 for fact in facts)
    assert [found[key] for key in "3456"] == ["5", "", f"{found['0']} {found['1']}", " ".join([found["0"]] * 800)]


def test_nbest_lists_are_distinct_and_ranked(data, trained):
    output = generate(data, trained.best, "--beam 4 --nbest 4")
    found, ranked = column(output, "D"), scores(output)
    assert found[::4] == column(generate(data, trained.best, "--beam 4"), "D")
    assert all(ranked[i : i + 4] == sorted(ranked[i : i + 4], reverse=True) for i in range(0, 160, 4))
    assert len(set(found)) > 150  # two sequences of pieces can spell one text
    assert all(float(value) <= 0 for line in column(output, "P") for value in line.split())


def test_scoring_references_gives_the_validation_loss_and_decoding_scores(data, trained):
    scored = generate(data, trained.last, "--gen-subset valid --score-reference --unnormalized")
    tokens = sum(len(line.split()) - 1 for line in column(scored, "P"))
    assert column(scored, "D") == text(data, "valid.de")
    assert -sum(scores(scored)) / tokens == pytest.approx(trained.stat("valid_loss")[-1], abs=1e-3)
    decoded = generate(data, trained.last, "--gen-subset valid --unnormalized")
    rows = zip(column(decoded, "P"), column(scored, "P"), scores(decoded), scores(scored), strict=True)
    equal = [(a, b) for ours, theirs, a, b in rows if ours == theirs]
    assert equal and all(math.isclose(a, b, abs_tol=1e-4) for a, b in equal)


def test_an_ensemble_averages_its_models_scores_whatever_their_upsampling(data, trained, tmp_path):
    other = train(data, tmp_path, f"{QUICK} --upsampling 3 --max-update 2 --disable-validation").last
    paths = trained.best, other, f"{trained.best}:{other}"
    first, second, both = (scores(generate(data, path, "--score-reference")) for path in paths)
    assert both == pytest.approx([(a + b) / 2 for a, b in zip(first, second, strict=True)], abs=1e-4)
    assert column(generate(data, f"{trained.best}:{trained.best}"), "D") == column(generate(data, trained.best), "D")


def test_alignments_link_every_printed_word(data, trained):
    output = generate(data, trained.best, "--print-alignment")
    for source, translation, line in zip(*(column(output, kind) for kind in "SDA"), strict=True):
        links = [tuple(map(int, link.split("-"))) for link in line.split()]
        assert {j for _, j in links} == set(range(len(translation.split())))
        assert max(i for i, _ in links) < len(source.split())


def test_temperature_changes_scores_and_not_the_best_path(data, trained):
    unbiased = "--beam 1 --model-overrides \"{'blank_penalty': 0}\""
    plain, warm = (generate(data, trained.best, f"{unbiased} --temperature {value}") for value in (1, 3))
    assert column(plain, "D") == column(warm, "D")
    assert sum(scores(warm)) < sum(scores(plain))


@pytest.mark.parametrize("flags", ["", "--scoring bleu", "--scoring bleu --post-process sentencepiece"])
def test_all_blank_output_leaves_the_source_and_is_scored(data, untrained, flags):
    output = generate(data, untrained, f"--model-overrides \"{{'blank_penalty': -99}}\" --beam 1 {flags}")
    assert column(output, "D") == list(read_lines(data / "text" / "test.en"))


@pytest.mark.parametrize(
    "flags",
    [
        "--sampling --nbest 5",
        "--prefix-size 1",
        "--max-len-b 9",
        "--no-repeat-ngram-size 2",
        "--iter-decode-max-iter 0",
        "--print-step",
        "--print-alignment soft",
        "--nbest 6",
        "--temperature 0",
        "--bpe fastbpe",
        "--tokenizer space",
        "--load-alignments",
    ],
)
def test_flags_that_cannot_be_honoured_are_named(data, untrained, flags):
    with pytest.raises(ValueError, match=flags.split()[0]):
        generate(data, untrained, flags)


def test_a_forgotten_task_is_named(data, untrained):
    with pytest.raises(ValueError, match="Add --task nat_translation"):
        generate(data, untrained, "--task translation")


def test_the_wrong_direction_is_named(data, untrained):
    with pytest.raises(ValueError, match="trained with -s en -t de"):
        generate(data, untrained, "-s de -t en")


def test_a_foreign_dictionary_is_refused(corpus, data, untrained, tmp_path):
    prepare(tmp_path / "other", ("en", "de"), [corpus / "valid"], test=[corpus / "test"])
    with pytest.raises(ValueError, match="not those that the checkpoint was trained with"):
        generate(tmp_path / "other", untrained)
    shutil.copytree(data, tmp_path / "edited")
    write_lines(tmp_path / "edited" / "dict.de.txt", list(read_lines(data / "dict.de.txt"))[::-1])
    with pytest.raises(ValueError, match="does not list the pieces"):
        generate(tmp_path / "edited", untrained)
