"""No command overwrites a user's files, and two commands never write to the same output."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from nat_ctc import machine
from nat_ctc.folders import read_manifest
from nat_ctc.publishing import Replace, new_file, new_folder, resumable_folder
from nat_ctc_data_prep import parallel
from tests.fairseq_tools import in_process

STORED = Path(__file__).with_name("stored")
PREPARE = "nat-ctc", "prepare", "-s", "en", "-t", "de", "--train"
TEXT = STORED / "data-1" / "text"


@pytest.mark.parametrize(
    "writer",
    [new_file, lambda path: new_folder(path, "data", {}), lambda path: resumable_folder(path, "run", {}, "none")],
)
def test_a_second_writer_is_refused(tmp_path, writer):
    with writer(tmp_path / "out") as partial:
        with pytest.raises(BlockingIOError, match="Another command is writing"), writer(tmp_path / "out"):
            pass
        if writer is new_file:
            partial.touch()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_inputs_edited_files_and_old_folders_are_not_replaced(tmp_path):
    in_process(*PREPARE, TEXT / "train", "--out", out := tmp_path / "data")
    (tmp_path / "link.de").symlink_to(out / "text" / "train.de")
    shutil.copy(TEXT / "train.en", tmp_path / "link.en")
    for corpus in (out / "text" / "train", tmp_path / "link"):
        with pytest.raises(ValueError, match="which is an input"):
            in_process(*PREPARE, corpus, "--out", out)
    with (out / "text" / "train.de").open("a") as stream:
        stream.write("Mein Satz.\n")
    with pytest.raises(ValueError, match=r"train\.de was edited"):
        in_process(*PREPARE, TEXT / "train", "--out", out)
    with pytest.raises(ValueError, match="need its subwords"):
        in_process(*PREPARE, TEXT / "train", "--out", shutil.copytree(STORED / "data-1", tmp_path / "old"))


def test_a_teachers_data_is_not_replaced(data, teacher, tmp_path):
    in_process(*PREPARE, TEXT / "train", "--out", own := tmp_path / "td")
    with pytest.raises(ValueError, match="which is an input"):
        in_process("nat-ctc", "distill", data, "--teacher", teacher.best, "--teacher-data", own, "--out", own)


def test_a_file_is_overwritten_only_with_the_same_content(tmp_path):
    def write(text):
        with new_file(tmp_path / "out", replace=Replace.THE_SAME) as path:
            path.write_text(text)

    for text in ("", "one", "one"):
        write(text)
    with pytest.raises(FileExistsError, match="holds different content"):
        write("two")
    assert (tmp_path / "out").read_text() == "one"


def test_a_failed_write_names_its_cause(tmp_path, monkeypatch):
    command = "nat-ctc", "average", STORED / "checkpoint-2.pt", "--out"
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        in_process(*command, tmp_path / "no" / "such.pt")
    monkeypatch.setattr(Path, "write_bytes", lambda *_: os.write(os.open("/dev/full", os.O_WRONLY), b"x"))
    with pytest.raises(OSError, match=r"No space left on device.*out\.pt"):
        in_process(*command, tmp_path / "out.pt")


def test_every_test_set_is_kept_and_subwords_can_be_reused(tmp_path):
    sets = "--test", TEXT / "test", "--test", TEXT / "valid"
    in_process(
        *PREPARE, TEXT / "train", *sets, "--subwords-from", STORED / "model-1", "--out", out := tmp_path / "data"
    )
    assert (out / "text" / "test1.en").read_bytes() == (TEXT / "valid.en").read_bytes()
    assert read_manifest(out, "data")["pairs"].keys() == {"train", "valid", "test", "test1"}
    assert (out / "test.en-de.en.bin").read_bytes() == (STORED / "data-1" / "test.en-de.en.bin").read_bytes()


def test_a_killed_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    with pytest.raises(ChildProcessError, match="was killed"):
        list(
            parallel.in_parallel(
                lambda n: os.kill(os.getpid(), signal.SIGKILL) if n == 40 else time.sleep(0), range(99)
            )
        )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "250000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_a_containers_quota_counts(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert machine.cores() == expected


def test_tuning_names_a_full_disk(trained, data, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", lambda *_: os.write(os.open("/dev/full", os.O_WRONLY), b"x"))
    monkeypatch.setattr("nat_ctc.recipes.tuning.tune_penalty", lambda *_: (1.0, None))
    with pytest.raises(OSError, match=r"No space left on device.*out\.pt"):
        in_process("nat-ctc", "tune", trained.best, "--data", data, "--out", tmp_path / "out.pt")
