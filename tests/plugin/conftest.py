import pytest

from tests.fairseq_tools import QUICK, train


@pytest.fixture(scope="session")
def untrained(data, tmp_path_factory):
    return train(data, tmp_path_factory.mktemp("untrained"), f"{QUICK} --max-update 1 --disable-validation").last
