"""`nat-ctc quickstart`: a small model in minutes."""

from pathlib import Path

from nat_ctc.recipes import commands, corpora, presets
from nat_ctc.text.lines import read_lines
from nat_ctc.text.scores import tokenizer_for

FLAGS = f"--arch nat_ctc_tiny --criterion nat_ctc --lr 0.007 --max-tokens 2400 {commands.GREEDY_VALIDATION}"
REAL_TEXT = f"{FLAGS} {presets.DEEP_ENCODER}"
FINE_TUNING = f"{REAL_TEXT} {presets.NGRAM_MATCHING} --lr 0.003"
VOCABULARY, SYNTHETIC_VOCABULARY = 5600, 550
UPDATES, SYNTHETIC_UPDATES = 2400, 500


def quickstart(name: str | None, out: Path, source: str | None, target: str | None, updates: int | None) -> None:
    """Write out/data, out/model.pt and out/test.hyp. Running it again resumes."""
    updates = updates or (UPDATES if name else SYNTHETIC_UPDATES)
    settings = {"flags": FINE_TUNING} if name else {}
    with corpora.obtain(name, out, "quickstart", source, target, updates=updates, **settings) as corpus:
        _run(name, out, corpus, updates)


def _run(name: str | None, out: Path, corpus: corpora.Corpus, updates: int) -> None:
    data, model, hypotheses = out / "data", out / "model.pt", out / "test.hyp"
    corpus.prepare(data, "--vocab-size", VOCABULARY if name else SYNTHETIC_VOCABULARY)
    if not model.exists():
        stages = [commands.train(data, out / "checkpoints", REAL_TEXT if name else FLAGS, updates)]
        if name:  # the synthetic corpus skips this stage, to keep the first run short
            start = "--finetune-from-model", stages[0]
            stages.append(commands.train(data, out / "fine-tuning", FINE_TUNING, updates // 2 or 1, *start))
        commands.keep_best(data, stages, model)
    translations = commands.generate(data, model, "test", hypotheses, "--beam", 1)
    sources, references = (data / "text" / f"test.{language}" for language in corpus.languages)
    for _, *sample in zip(range(3), read_lines(sources), translations, read_lines(references), strict=False):
        print("\nsource       {}\ntranslation  {}\nreference    {}".format(*sample), flush=True)
    options = "--tokenize", tokenizer_for(corpus.languages[1]), "--format", "text", "--width", 2
    for line in commands.run("sacrebleu", references, "-i", hypotheses, *options, log=hypotheses.with_suffix(".log")):
        print(line)
    if name is None:
        print("That score is on synthetic text. For real text, run: nat-ctc quickstart multi30k")
