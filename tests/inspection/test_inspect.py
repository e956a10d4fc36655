import warnings

import pytest
from typer.testing import CliRunner

from nat_ctc.cli.inspect import inspect
from nat_ctc.cli.main import app
from nat_ctc.ctc.reference import collapse
from nat_ctc.inspection.analysis import analyse
from nat_ctc.plugin.pretrained import load_hub


def test_the_inspection_agrees_with_the_decoder(data, trained):
    hub, sentence = load_hub([trained.best], data), "The old man has found a garden key."
    [[hypothesis]] = hub.generate([hub.encode(sentence)], beam=1, unnormalized=True)
    model, pieces = hub.models[0].translator, hub.encode(sentence)[:-1].tolist()
    found = analyse(model, pieces, None)
    assert found.translation == hypothesis["tokens"][:-1].tolist()
    assert found.log_likelihood == pytest.approx(hypothesis["score"].item(), abs=1e-4)
    assert collapse(found.viterbi.tolist(), 0) == list(range(1, len(found.target) + 1))
    assert collapse(found.guesses[-1].tolist(), 0) == found.translation
    with pytest.raises(ValueError, match="do not fit"):
        analyse(model, pieces, [9] * 99)


def test_the_users_text_is_drawn_as_text_japanese_included(data, trained, tmp_path):
    arguments = [
        "inspect",
        str(trained.best),
        r"京都の寺 $\bad$ <b>",
        "--data",
        str(data),
        "--out",
        str(tmp_path / "a.svg"),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        result = CliRunner().invoke(app, [*arguments, "--reference", "Der Hund."], catch_exceptions=False)
    assert "path entropy" in result.stdout
    picture = (tmp_path / "a.svg").read_text("utf-8")
    assert "京都の寺" in picture and "<b>" not in picture


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_only_its_own_pictures_are_replaced(data, trained, tmp_path, suffix):
    for _ in range(2):
        inspect(trained.best, "A dog.", data, out := tmp_path / f"a.{suffix}")
    out.write_bytes(b"a photograph")
    with pytest.raises(FileExistsError, match="not a picture that this command drew"):
        inspect(trained.best, "A dog.", data, out)
