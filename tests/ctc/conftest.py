import pytest
import torch

from nat_ctc.ctc import loss, operators, problem


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    """Each test body runs on both backends: Triton's on a GPU if there is one, else in its interpreter."""
    if request.param == "numba":
        return torch.device("cpu")
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return torch.device("cuda")
    from nat_ctc.ctc import cuda

    monkeypatch.setattr(operators, "backend", lambda _: cuda)
    monkeypatch.setattr(loss, "_MAX_SMALL_LOGITS", -1)
    monkeypatch.setattr(problem, "_fill_columns", lambda *_: False)
    return torch.device("cpu")


@pytest.fixture
def interpreted(request, device):
    return request.node.callspec.params["device"] == "triton" and device.type == "cpu"
