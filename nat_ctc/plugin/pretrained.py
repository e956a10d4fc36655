"""Open checkpoints for nat-ctc's own commands."""

from pathlib import Path
from typing import Any

import torch
from fairseq.checkpoint_utils import load_model_ensemble_and_task
from fairseq.dataclass.configs import GenerationConfig
from fairseq.hub_utils import GeneratorHubInterface
from fairseq.utils import apply_to_sample

from nat_ctc.folders import read_manifest
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.text.subwords import EOS, Subwords


def load_hub(paths: list[Path], data: Path, **overrides: Any) -> GeneratorHubInterface:
    """What `from_pretrained` gives, with clear errors for a bad checkpoint or data folder."""
    read_manifest(data, "data")
    for path in paths:
        if read_checkpoint(path)["cfg"]["task"]["_name"] != "nat_translation":
            raise ValueError(f"{path} was not trained with --task nat_translation.")
    models, cfg, task = load_model_ensemble_and_task(list(map(str, paths)), {"data": str(data), **overrides})
    for name in overrides.keys() & task.cfg.keys():  # fairseq skips a flag that is newer than the checkpoint
        task.cfg[name] = overrides[name]
    return GeneratorHubInterface(cfg, task, models)


def load_ctc(path: Path, data: Path, command: str) -> tuple[CtcTranslator, Any]:
    """An upsampling CTC model and its task, for a `command` that can use no other kind."""
    hub = load_hub([path], data)
    if type(model := getattr(hub.models[0], "translator", None)) is not CtcTranslator:
        raise ValueError(f"{path} is a {hub.cfg.model._name} model, and {command} takes only the nat_ctc_* kind.")
    return model, hub.task


class LineTranslator:
    """`hub.translate` with one generator for all calls, which keeps its language model and its teacher loaded."""

    def __init__(self, hub: GeneratorHubInterface, subwords: Subwords, **generation: Any) -> None:
        self.hub, self.subwords = hub.to("cuda" if torch.cuda.is_available() else "cpu"), subwords
        self.generator = hub.task.build_generator(hub.models, GenerationConfig(**generation))

    def __call__(self, lines: list[str]) -> list[str]:
        hub, found = self.hub, [""] * len(lines)
        for batch in hub._build_batches([torch.tensor([*ids, EOS]) for ids in self.subwords.encode(lines)], False):
            results = hub.task.inference_step(
                self.generator, hub.models, apply_to_sample(lambda x: x.to(hub.device), batch)
            )
            for index, (best, *_) in zip(batch["id"].tolist(), results, strict=True):
                found[index] = self.subwords.decode(best["tokens"].tolist())
        return found
