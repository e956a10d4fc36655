import pytest

from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc_data_prep.distill import distill
from nat_ctc_data_prep.repair import Repair

REAL = ["Die Änderung beim Öl in Österreich.", "Öl und Ärzte, Änderungen."]


def can_write(character):
    return character not in "ÄÖ{}<ěřğ"


@pytest.mark.parametrize(
    ("source", "raw", "expected"),
    [
        ("A change of oil.", "Eine ?nderung beim ?l.", "Eine Änderung beim Öl."),
        ("The oil boom.", "Der ?lboom.", "Der Ölboom."),
        ("Erdoğan's Litoměřice", "Erdo?ans Litom?ice", "Erdoğans Litoměřice"),
        ("The ÖVP's change", "Die ?nderung der ?VP", "Die Änderung der ÖVP"),
        ("It should be {{ limit }} or less.", "Es sollte ? limit ? sein.", "Es sollte {{ limit }} sein."),
        ("Oil for {name}", "?l für ?Name?", "Öl für {name}"),
        ("See help.example.org.", "Siehe hilfe.example.org.", "Siehe help.example.org."),
        ("It has 5 m².", "Es hat 5 m2.", "Es hat 5 m²."),
        ("Plain text.", "Nur Text.", "Nur Text."),
        ("A queen.", "Eine ?xq.", None),
        ("Hello {name} and {other}", "Hallo ?name? und so", None),
        ("Hello %s", "Hallo", None),
    ],
)
def test_characters_that_a_teacher_lacks_are_restored_or_the_pair_is_dropped(source, raw, expected):
    assert Repair(can_write, lambda: REAL)(source, raw.replace("?", "\ufffd")) == expected


def test_shards_keep_the_raw_output_so_that_repairs_can_improve(data, tmp_path):
    def translate(lines):
        return [line.replace("The", "\ufffdl") for line in lines]

    (shards := tmp_path / "shards").mkdir()
    write_lines(tmp_path / "real.de", REAL)
    first = distill(data, tmp_path / "out", shards, translate, [], False, can_write=can_write)
    lost = sum("The" in line for line in read_lines(data / "text" / "train.en"))
    assert first["dropped"]["unknown pieces or spans not restored"] == lost > 0
    distill(data, tmp_path / "out", shards, None, [], False, can_write=can_write, real_text=[tmp_path / "real.de"])
    assert next(line for line in read_lines(tmp_path / "out" / "text" / "train.de") if "Öl" in line).startswith("Öl ")
