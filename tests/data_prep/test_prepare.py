import gzip
import hashlib
import lzma
import random
import unicodedata

import pytest
from fairseq.data import data_utils

from nat_ctc.plugin.task import NatTranslationTask
from nat_ctc.text.lines import read_lines
from nat_ctc_data_prep import binarise, grammar, multi30k
from nat_ctc_data_prep.corpus import read_pairs, write_pairs
from nat_ctc_data_prep.prepare import prepare

LANGUAGES, PAIRS = ("en", "de"), grammar.pairs(200)
FORMS = {
    "bom": ("", lambda text: text.encode("utf-8-sig")),
    "crlf": ("", lambda text: text.replace("\n", "\r\n").encode()),
    "no final newline": ("", lambda text: text.rstrip().encode()),
    "decomposed": ("", lambda text: unicodedata.normalize("NFD", text).encode()),
    "breaks inside lines": (
        "",
        lambda text: text.replace("e ", "e\r").replace("n ", "n\u2028").replace("t ", "t\x85").encode(),
    ),
    "gz": (".gz", lambda text: gzip.compress(text.encode())),
    "xz": (".xz", lambda text: lzma.compress(text.encode())),
}


@pytest.fixture
def raw(tmp_path):
    write_pairs(tmp_path / "raw", LANGUAGES, PAIRS)
    return tmp_path / "raw"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_folder(raw, tmp_path, form):
    suffix, encode = FORMS[form]
    for language in LANGUAGES:
        (tmp_path / f"saved.{language}{suffix}").write_bytes(encode(raw.with_suffix(f".{language}").read_text("utf-8")))
    for name in ("raw", "saved"):
        prepare(tmp_path / f"{name}-data", LANGUAGES, [tmp_path / name])
    assert contents(tmp_path / "saved-data") == contents(tmp_path / "raw-data")


def test_each_drop_is_counted_and_valid_and_test_lose_nothing(tmp_path):
    bad = [("", "Leer."), ("x " * 600, "y " * 600), ("No.", "Ein ganz anderer, sehr viel längerer Satz."), PAIRS[0]]
    held_out = [*bad[:3], PAIRS[1], PAIRS[1], ("<s> \u2581 🙂", "½ m² </s> Ω\tＡ")]
    write_pairs(tmp_path / "train", LANGUAGES, [*PAIRS, *bad])
    write_pairs(tmp_path / "held", LANGUAGES, held_out)
    out = tmp_path / "data"
    facts = prepare(out, LANGUAGES, [tmp_path / "train"], [tmp_path / "held"], [tmp_path / "held"])
    assert list(facts["dropped"].values()) == [1] * 5
    assert facts["pairs"] == {"train": 199, "valid": 6, "test": 6}
    dictionary = NatTranslationTask.load_dictionary(out / "dict.de.txt")
    binary = data_utils.load_indexed_dataset(str(out / "test.en-de.de"))
    expected = [target.strip() for _, target in held_out]
    assert [dictionary.string(binary[i]) for i in range(6)] == list(read_lines(out / "text" / "test.de")) == expected


def test_holding_out_keeps_a_sources_translations_together(tmp_path):
    pairs = [(source, target + mark) for source, target in PAIRS for mark in ("", "!")]
    write_pairs(tmp_path / "raw", LANGUAGES, pairs)
    prepare(tmp_path / "data", LANGUAGES, [tmp_path / "raw"])
    train, valid = (list(read_pairs(tmp_path / "data" / "text" / split, LANGUAGES)) for split in ("train", "valid"))
    assert len(valid) == 20
    assert sorted(train + valid) == sorted(pairs)
    assert not dict(train).keys() & dict(valid).keys()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("raw.de", lambda data: data.split(b"\n", 1)[1], "raw.en has 200 lines but .*raw.de has 199"),
        ("raw.de", lambda data: b"gut\nsch\xf6n\n" + data, "raw.de, line 2: not UTF-8"),
        ("raw.de", lambda data: data.replace(b"\n", b"\r"), "raw.de has carriage returns but no line feed"),
        ("raw.de", lambda _: b"\n" * 200, "No training pair is left.*empty side"),
        ("raw.de.gz", lambda data: gzip.compress(data)[:-200], "raw.de.gz cannot be read"),
        ("raw.fr", lambda data: data, "There is no .*raw.de"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(raw, tmp_path, name, damage, message):
    data = (tmp_path / "raw.de").read_bytes()
    (tmp_path / "raw.de").unlink()
    (tmp_path / name).write_bytes(damage(data))
    with pytest.raises((ValueError, OSError), match=message):
        prepare(tmp_path / "data", LANGUAGES, [raw])
    assert {path.name for path in tmp_path.iterdir()} == {"raw.en", name}


def test_nothing_of_the_users_is_overwritten(raw, tmp_path, monkeypatch):
    out = tmp_path / "data"
    with pytest.raises(ValueError, match="which is an input"):
        prepare(tmp_path, LANGUAGES, [raw])
    prepare(out, LANGUAGES, [raw], vocabulary=300)
    assert prepare(out, LANGUAGES, [raw], vocabulary=310)["vocabulary"] == 310
    before = contents(out)

    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(binarise, "write_dataset", fail)
    with pytest.raises(OSError, match="No space"):
        prepare(out, LANGUAGES, [raw])
    assert contents(out) == before
    (out / "model.pt").touch()
    with pytest.raises(ValueError, match=r"holds model\.pt"):
        prepare(out, LANGUAGES, [raw])


def test_the_grammar_is_seeded_and_has_several_translations():
    assert grammar.pairs(50) == grammar.pairs(50) != grammar.pairs(50, seed=2)
    rng = random.Random(0)
    sentences = [grammar.sentence(rng) for _ in range(500)]
    assert sum(len(sentence.german) > 1 for sentence in sentences) > 250
    finite = {verb for row in grammar._VERBS for verb in row[2::2]} | {"hat"}
    assert all(text[:-1].split()[-1] in finite for sentence in sentences for text in sentence.german if "," in text)


def test_downloads_are_checked_against_their_hashes(tmp_path, monkeypatch):
    def serve(url, path, _):
        with open(path, "wb") as stream:
            stream.write(url.encode())

    monkeypatch.setattr("pooch.core.choose_downloader", lambda *_, **__: serve)
    with pytest.raises(ValueError, match="SHA256 hash"):
        multi30k.download(tmp_path)
    assert not any(tmp_path.iterdir())
    monkeypatch.setattr(multi30k, "SHA256", {"a.gz": hashlib.sha256(f"{multi30k.URL}a.gz".encode()).hexdigest()})
    multi30k.download(tmp_path)
    assert (tmp_path / "a.gz").exists()
