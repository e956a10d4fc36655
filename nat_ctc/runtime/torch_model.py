"""A model folder as a torch model again, for a GPU or for more training."""

import re

import torch

from nat_ctc.models.translator import CtcTranslator, TranslatorConfig
from nat_ctc.runtime.stored import WEIGHTS, Stored
from nat_ctc.runtime.weights import Weights


def checked_device(name: str) -> torch.device:
    """The device that a user named."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ValueError(f"The device must be cpu, cuda or cuda:N, not {name}.")
    if (device := torch.device(name)).type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"This torch sees no GPU {name}. Use the CPU, or install a CUDA build of torch.")
    return device


def load_model(stored: Stored) -> CtcTranslator:
    """In fp32, and in evaluation mode."""
    if not stored.manifest.get("is_stock", True):
        raise ValueError(f"{stored.folder} has layers of its own, so it can only translate, and only on a CPU.")
    config = dict(stored.manifest["config"])
    config["intermediate_layers"] = tuple(config["intermediate_layers"])
    with torch.device("meta"):
        model = CtcTranslator(TranslatorConfig(**config))
    weights = Weights(stored.read(WEIGHTS))
    model.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()}, assign=True)
    return model.eval()
