import pytest

from nat_ctc.text.lines import write_lines
from nat_ctc_data_prep import distill as module
from nat_ctc_data_prep.corpus import read_pairs
from nat_ctc_data_prep.distill import distill


def pairs(folder, split="train"):
    return list(read_pairs(folder / "text" / split, ("en", "de")))


def test_a_stopped_run_resumes_with_no_line_lost_or_shifted(data, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SHARD_LINES", 1000)
    calls = []

    def shout(lines):
        calls.append(len(lines))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return [line.upper().replace(" ", "\n", 1) for line in lines]  # a teacher may emit anything

    held_out = pairs(data, "test")[0][0]
    write_lines(tmp_path / "mono.en", ["One more.", "", "x" * 2000, held_out, "One more.", "The last."])
    (tmp_path / "shards").mkdir()
    arguments = data, tmp_path / "out", tmp_path / "shards", shout, [tmp_path / "mono.en"], True
    with pytest.raises(KeyboardInterrupt):
        distill(*arguments)
    assert not (tmp_path / "out").exists()
    facts = distill(*arguments)
    assert calls == [1000, 1000, 1000, 1000, 3]
    sources = [*dict(pairs(data)), "One more.", "The last."]
    assert pairs(tmp_path / "out") == pairs(data) + [(source, source.upper()) for source in sources]
    assert list(facts["dropped"].values()) == [0, 1, 0, 1, 1]
    for name in ("subwords.model", "valid.en-de.de.bin", "text/test.de"):
        assert (tmp_path / "out" / name).read_bytes() == (data / name).read_bytes()


def test_the_references_are_never_overwritten(data, tmp_path):
    with pytest.raises(ValueError, match="which is an input"):
        distill(data, data, tmp_path, list, [], False)
