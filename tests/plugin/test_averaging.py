import pytest
from torch.testing import assert_close

from nat_ctc.plugin.averaging import average
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.plugin.pretrained import load_hub
from tests.fairseq_tools import QUICK, train


def test_decoding_uses_the_mean_or_the_moving_average(data, teacher, tmp_path):
    run = train(data, tmp_path, f"{QUICK} --max-update 2 --save-interval-updates 1 --disable-validation --store-ema")
    paths = [tmp_path / "checkpoint_1_1.pt", run.last]
    first, last = map(read_checkpoint, paths)
    average(paths, tmp_path / "mean.pt", ema=False)
    average(paths[1:], tmp_path / "ema.pt", ema=True)
    mean, moving = (load_hub([tmp_path / name], data).models[0].state_dict() for name in ("mean.pt", "ema.pt"))
    assert_close(mean, {name: (weight + first["model"][name]) / 2 for name, weight in last["model"].items()})
    assert_close(moving, last["extra_state"]["ema"])
    with pytest.raises(FileExistsError):
        average(paths, tmp_path / "ema.pt", ema=False)
    with pytest.raises(ValueError, match="which is an input"):
        average(paths, run.last, ema=False)
    with pytest.raises(ValueError, match="differ in architecture"):
        average([run.last, teacher.last], tmp_path / "bad.pt", ema=False)
    with pytest.raises(ValueError, match="no moving average"):
        average([teacher.last], tmp_path / "bad.pt", ema=True)
