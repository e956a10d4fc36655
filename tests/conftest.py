import os

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    from nat_ctc_data_prep import grammar

    folder = tmp_path_factory.mktemp("corpus")
    grammar.write_corpus(folder, train=3000, held_out=40)
    return folder


@pytest.fixture(scope="session")
def data(corpus):
    from nat_ctc_data_prep.align import align
    from nat_ctc_data_prep.prepare import prepare

    prepare(corpus / "data", ("en", "de"), [corpus / "train"], [corpus / "valid"], [corpus / "test"], 550)
    align(corpus / "data", {})
    return corpus / "data"


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    from tests.fairseq_tools import BY_BLEU, QUICK, train

    folder = tmp_path_factory.mktemp("trained")
    schedule = "--max-update 240 --lr-scheduler polynomial_decay --total-num-update 240 --warmup-updates 10"
    return train(data, folder, f"{QUICK} {BY_BLEU} {schedule} --tensorboard-logdir {folder}/board")


@pytest.fixture(scope="session")
def teacher(data, tmp_path_factory):
    from tests.fairseq_tools import BY_BLEU, TEACHER, train

    greedy = """--eval-bleu-args '{"beam": 1, "max_len_b": 40}'"""
    return train(data, tmp_path_factory.mktemp("teacher"), f"{TEACHER} {BY_BLEU} {greedy} --max-update 150")


@pytest.fixture(scope="session")
def exported(data, trained, tmp_path_factory):
    """A model folder with the default settings."""
    from nat_ctc.cli.export import export

    export(trained.best, folder := tmp_path_factory.mktemp("exported") / "model", data)
    return folder


@pytest.fixture(scope="session")
def arpa_file(data, tmp_path_factory):
    from nat_ctc.cli.lm import lm

    lm(data, path := tmp_path_factory.mktemp("lm") / "de.arpa")
    return path
