"""The fertility model, the transducer, and decoding with a language model, a graph or a teacher."""

import shutil
from pathlib import Path

import pytest
import torch
from sacrebleu import corpus_bleu

from nat_ctc import Translator
from nat_ctc.cli.export import export
from nat_ctc.plugin import teacher as teachers
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.recipes.tuning import save_with_penalty, tune_fusion
from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc.text.subwords import BLANK, EOS
from tests.fairseq_tools import FERTILITY, TRANSDUCER, column, generate, in_process, interactive, train

SCHEDULE = "--lr-scheduler polynomial_decay --warmup-updates 10 --disable-validation --save-interval 99"
KINDS = {
    "fertility": f"{FERTILITY} --max-update 160 --total-num-update 160",
    "fertility-ctc": f"{FERTILITY} --criterion nat_ctc --self-conditioning --entropy-weight 0.1 --max-tokens 3600 "
    "--max-update 100 --total-num-update 100",
    "transducer": f"{TRANSDUCER} --max-update 100 --total-num-update 100",
}


@pytest.fixture(scope="module")
def systems(data, tmp_path_factory):
    return {
        kind: train(data, tmp_path_factory.mktemp(kind), f"{flags} {SCHEDULE}").last for kind, flags in KINDS.items()
    }


def bleu(data, output):
    return corpus_bleu(column(output, "D"), [list(read_lines(data / "text" / "test.de"))]).score


def scores(output):
    return [float(score) for score in column(output, "D", 0)]


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_each_learns_the_grammar_and_aligns_whatever_the_batch(data, systems, kind, beam):
    output = generate(data, systems[kind], f"--beam {beam} --print-alignment")
    assert bleu(data, output) > 12
    assert column(generate(data, f"{systems[kind]}:{systems[kind]}", f"--beam {beam} --batch-size 3"), "D") == column(
        output, "D"
    )
    for source, translation, line in zip(*(column(output, field) for field in "SDA"), strict=True):
        links = [tuple(map(int, link.split("-"))) for link in line.split()]
        assert {j for _, j in links} == set(range(len(translation.split())))
        assert max(i for i, _ in links) < len(source.split())
    empty, number = column(interactive(data, systems[kind], ["", "The dog sees 1177 cats."], f"--beam {beam}"), "D")
    assert (empty, "1177" in number) == ("", True)


@pytest.mark.parametrize("kind", [*KINDS, "teacher"])
def test_export_refuses_other_kinds_by_name(data, systems, teacher, tmp_path, kind):
    with pytest.raises(ValueError, match=r"is a (nat_fertility|nat_transducer|transformer).* model, and export takes"):
        export(systems.get(kind, teacher.best), tmp_path / "model", data)
    assert not any(tmp_path.iterdir())


def test_a_wider_transducer_beam_finds_likelier_translations(data, systems):
    greedy, searched = (
        scores(generate(data, systems["transducer"], f"--beam {beam} --unnormalized")) for beam in (1, 6)
    )
    assert sum(searched) > sum(greedy)
    assert column(generate(data, systems["transducer"], "--score-reference"), "D") == list(
        read_lines(data / "text" / "test.de")
    )


def test_fertility_rules_and_sampling(data, systems):
    argmax, mean, noisy = (
        generate(data, systems["fertility"], flags)
        for flags in ("--beam 1", "--beam 1 --fertility-rule mean", "--beam 8")
    )
    assert column(argmax, "D") != column(mean, "D")
    assert all(sampled >= best - 1e-4 for sampled, best in zip(scores(noisy), scores(argmax), strict=True))


def test_rescoring_gives_the_teachers_own_scores(data, systems, teacher, tmp_path):
    from nat_ctc_data_prep.binarise import binarise

    output = generate(data, systems["fertility"], f"--beam 6 --rescore-with {teacher.best} --rescore-weight 1")
    copy = shutil.copytree(data, tmp_path / "data")
    write_lines(copy / "text" / "test.de", column(output, "D"))
    binarise(copy, ("en", "de"), ["train", "test"], load_hub([teacher.best], data).tgt_dict.subwords)
    forced = scores(generate(copy, teacher.best, "--score-reference"))
    # A translation's pieces need not be those that its text is encoded in.
    assert sum(abs(ours - theirs) < 1e-3 for ours, theirs in zip(scores(output), forced, strict=True)) > 10


def test_fine_tuning_from_a_teachers_encoder(data, teacher, tmp_path):
    shutil.copy(teacher.best, gone := tmp_path / "teacher.pt")
    flags = f"{FERTILITY} --encoder-from {gone} --teacher {gone} --uniform-copying --max-update 2 --lr 0"
    with pytest.raises(ValueError, match="Add --encoder-layers 1 --embed-dim 64 --ffn-dim 128 --attention-heads 2"):
        train(data, tmp_path, flags)
    run = train(data, tmp_path, f"{flags} --encoder-layers 1 --attention-heads 2")
    gone.unlink()
    hub = load_hub([run.last], data)
    assert not any("teacher" in name for name in run.weights)
    ids = hub.encode("The small dog sees a cat today.")[None].long()
    ours = (
        hub.models[0]
        .translator.eval()
        .encode(torch.nn.functional.pad(ids, (1, 0), value=BLANK), torch.tensor([ids.numel() + 1]))
    )
    [theirs] = teachers.load(teacher.best, hub.task).encoder(ids)["encoder_out"]
    assert ids[0, -1] == EOS
    assert torch.cosine_similarity(ours.states[0, 1:], theirs[:, 0]).mean() > 0.7


def test_training_without_alignments_names_the_command(data, tmp_path):
    bare = shutil.copytree(data, tmp_path / "bare", ignore=shutil.ignore_patterns("alignments"))
    with pytest.raises(FileNotFoundError, match=f"Run: nat-ctc align {bare}"):
        train(bare, tmp_path, FERTILITY)


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("fertility", "--score-reference"),
        ("fertility", "--length-bonus 1"),
        ("transducer", "--temperature 2"),
        ("transducer", "--fertility-rule mean"),
        ("fertility-ctc", "--rescore-weight 1"),
        ("fertility-ctc", "--arpa-weight 1"),
        ("fertility-ctc", "--lenpen 2 --length-bonus 1"),
        ("teacher", "--length-bonus 1"),
    ],
)
def test_flags_without_an_effect_are_named(data, systems, teacher, kind, flags):
    with pytest.raises(ValueError, match=flags.split()[0]):
        generate(data, systems.get(kind, teacher.best), flags)


def test_a_language_model_helps_a_weak_model_and_is_tuned(data, systems, arpa_file):
    plain, fused = (generate(data, systems["fertility-ctc"], flags) for flags in ("", f"--arpa {arpa_file}"))
    assert bleu(data, fused) > bleu(data, plain)
    (weight, bonus), best = tune_fusion(systems["fertility-ctc"], data, arpa_file, 4)
    flags = f"--gen-subset valid --beam 4 --arpa {arpa_file} --arpa-weight {weight} --length-bonus {bonus}"
    assert f"BLEU = {best.bleu:.2f}" in generate(data, systems["fertility-ctc"], flags)


def test_tuning_stores_a_penalty_that_decoding_uses(data, trained, tmp_path):
    save_with_penalty(trained.best, -4.0, mute := tmp_path / "mute.pt")
    command = "nat-ctc", "tune", mute, "--data", data, "--out", tmp_path / "tuned.pt"
    [flags] = in_process(*command)
    penalty = float(flags.removeprefix("--blank-penalty "))
    before, after, expected = (
        generate(data, model, f"--gen-subset valid --beam 1 {more}")
        for model, more in (
            (mute, ""),
            (tmp_path / "tuned.pt", ""),
            (trained.best, f"""--model-overrides "{{'blank_penalty': {penalty}}}" """),
        )
    )
    assert penalty > -4 and column(before, "D") != column(after, "D") == column(expected, "D")
    with pytest.raises(FileExistsError):
        in_process(*command)


def test_a_lexicon_and_a_model_give_the_same_in_fairseq_and_the_runtime(data, trained, arpa_file, tmp_path):
    words = {word.strip(".,") for line in read_lines(data / "text" / "train.de") for word in line.split()}
    words = {word for word in words if word not in ("Hund", "heute", "Heute")}
    write_lines(lexicon := Path(tmp_path, "words.txt"), words)
    export(trained.best, tmp_path / "model", data, "fp32", shortlist=False)
    output = generate(data, trained.best, f"--beam 8 --arpa {arpa_file} --graph {lexicon}")
    found = column(output, "D")
    assert Translator(tmp_path / "model", arpa=arpa_file, graph=lexicon).translate(column(output, "S")) == found
    assert {word.strip(".,").lower() for line in found for word in line.split()} <= {word.lower() for word in words} | {
        ""
    }
    assert bleu(data, output) > 30
