"""Show a command as a person would type it, then run it in this environment."""

import fcntl
import json
import re
import shlex
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from nat_ctc.progress import console, progress
from nat_ctc.publishing import Replace, new_file
from nat_ctc.text.lines import write_lines
from nat_ctc.text.scores import Scores

Word = str | int | float | Path
GREEDY_VALIDATION = '--eval-bleu-args {"beam":1}'


def user_dir() -> Path:
    """The folder for fairseq's --user-dir, found without importing it, which would import fairseq."""
    spec = find_spec("nat_ctc_user_dir")
    if spec is None or spec.origin is None:
        raise FileNotFoundError("nat-ctc is not installed. In its checkout, run: pip install -e .")
    return Path(spec.origin).parent


def run(*command: Word, log: Path) -> Iterator[str]:
    """The lines that a console script prints, to either stream. They are also appended to `log`."""
    words = [str(word) for word in command]
    console.print(f"\n$ {shlex.join(words)}", style="bold")
    [script, *_] = entry_points(group="console_scripts", name=words[0])
    # Keep the working directory out of sys.path, as the installed console script would.
    call = f"import sys; sys.path[:] = filter(None, sys.path); import {script.module} as m; sys.exit(m.{script.attr}())"
    last: deque[str] = deque(maxlen=1)
    arguments = [sys.executable, "-u", "-X", "utf8", "-c", call, *words[1:]]
    with log.open("ab", buffering=0) as record:
        try:  # The child shares this lock, so it holds even if the child outlives this process.
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(
                f"Another {words[0]} is still running in {log.parent}. Wait for it, or end it."
            ) from None
        with Popen(arguments, stdout=PIPE, stderr=STDOUT, pass_fds=[record.fileno()]) as process:
            try:
                for line in process.stdout or ():
                    record.write(line)
                    last.append(line.decode(errors="replace").removesuffix("\n"))
                    yield last[0]
            except BaseException:
                process.terminate()
                raise
    if process.returncode:
        raise ChildProcessError(f"{words[0]} failed with status {process.returncode}; see {log}. {''.join(last)}")


def show(*command: Word, log: Path) -> None:
    """Run a command whose output is progress."""
    for line in run(*command, log=log):
        console.print(line)


def _task(data: Path) -> list[Word]:
    return [data, "--user-dir", user_dir(), "--task", "nat_translation"]


def training_log(data: Path, folder: Path, flags: str, *more: Word) -> Iterator[dict[str, str]]:
    """Train or resume in `folder`, and yield the statistics of each log line. Print validations and warnings."""
    folder.mkdir(exist_ok=True)
    common = """
        --optimizer nat_muon --clip-norm 1 --no-epoch-checkpoints --keep-interval-updates 1 --validate-interval 1000
        --distributed-world-size 1 --num-workers 0 --log-format json
    """
    places = "--save-dir", folder, "--tensorboard-logdir", folder / "tensorboard"
    for line in run("fairseq-train", *_task(data), *flags.split(), *common.split(), *more, *places, log=folder / "log"):
        if found := re.search(r"\| (train_inner|valid) \| (\{.*)", line):
            stats = {key.removeprefix("valid_"): value for key, value in json.loads(found[2]).items()}
            if found[1] == "valid":
                console.print(
                    f"update {stats['num_updates']}: validation loss {stats['loss']}, {_logged_scores(stats)}"
                )
            else:
                yield stats
        elif "| WARNING | nat_ctc" in line:
            console.print(line.rpartition("| ")[2])


def train(data: Path, folder: Path, flags: str, updates: int, *more: Word) -> Path:
    """Train or resume in `folder`, with a linear decay over `updates`. Returns the best checkpoint by BLEU."""
    if not (finished := folder / "finished").exists():
        interval = max(updates // 4, 1)
        schedule = f"""
            --lr-scheduler polynomial_decay
            --warmup-updates {min(updates // 20, 100)} --max-update {updates} --total-num-update {updates}
            --best-checkpoint-metric bleu --maximize-best-checkpoint-metric
            --save-interval-updates {min(interval, 2000)} --log-interval {min(interval, 20)}
        """
        with progress(updates, "updates") as update:
            for stats in training_log(data, folder, f"{flags} {schedule}", *more):
                update(min(int(stats["num_updates"]), updates), f", loss {stats['loss']}")
        finished.touch()
    return folder / "checkpoint_best.pt"


def _logged_scores(stats: dict[str, str]) -> Scores:
    return Scores(*(float(stats.get(name, 0)) for name in Scores._fields))  # before 0.6, a log had only BLEU


def validation_scores(checkpoint: Path) -> Scores:
    """The best validation scores in the log of a checkpoint from `train`."""
    lines = re.findall(r'\{.*"valid_bleu".*', checkpoint.with_name("log").read_text(errors="replace"))
    return max(_logged_scores(json.loads(line.replace('"valid_', '"'))) for line in lines)


def tune(data: Path, checkpoint: Path, log: Path, *flags: Word) -> tuple[Scores, list[str]]:
    """Run `nat-ctc tune`, unless `log` has its result already. Returns the best scores and their flags."""
    result = re.compile(r"The best has BLEU ([\d.]+), chrF ([\d.]+), length ratio ([\d.]+):\n(--.*)")
    if not (log.exists() and result.search(log.read_text(errors="replace"))):
        show("nat-ctc", "tune", checkpoint, "--data", data, *flags, log=log)
    *scores, found = result.findall(log.read_text(errors="replace"))[-1]
    return Scores(*map(float, scores)), found.split()


def tuned(data: Path, checkpoint: Path) -> tuple[Scores, Path]:
    """Tune the blank penalty. Returns the validation scores, and a tuned copy that is saved next to the checkpoint."""
    copy, log = checkpoint.with_name("tuned.pt"), checkpoint.with_name("tune.log")
    if not (copy.exists() and log.exists() and b"The best has" in log.read_bytes()):
        copy.unlink(missing_ok=True)
        log.unlink(missing_ok=True)
    return tune(data, checkpoint, log, "--out", copy)[0], copy


def keep_best(data: Path, stages: list[Path], model: Path) -> None:
    """Copy the best of the `stages`' checkpoints to `model`, with its tuned blank penalty, unless `model` exists.

    A later stage wins only if it raises BLEU without lowering chrF.
    """
    if model.exists():
        return
    best: tuple[Scores, Path] | None = None
    for checkpoint in stages:
        scores, copy = tuned(data, checkpoint)
        if best is None or scores.improves_on(best[0]):
            best = scores, copy
        else:
            console.print(
                f"{checkpoint.parent} is not kept: it has {scores}, and the best earlier stage has {best[0]}."
            )
    assert best is not None
    with new_file(model) as path:
        shutil.copyfile(best[1], path)


def generate(data: Path, model: Path | str, split: str, out: Path, *flags: Word) -> list[str]:
    """Translate a split into `out`, as plain text in the sources' order."""
    command = "fairseq-generate", *_task(data), "--path", model, "--gen-subset", split, *flags
    lines = run(*command, log=out.with_suffix(".log"))
    by_number = {int(found[1]): found[2] for line in lines if (found := re.match(r"D-(\d+)\t[^\t]*\t(.*)", line))}
    translations = [by_number[number] for number in range(len(by_number))]
    with new_file(out, replace=Replace.ANYTHING) as path:
        write_lines(path, translations)
    return translations
