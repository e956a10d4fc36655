"""Open checkpoints for nat-ctc's own commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from fairseq.checkpoint_utils import load_model_ensemble_and_task
from fairseq.dataclass.configs import GenerationConfig
from fairseq.hub_utils import GeneratorHubInterface
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY
from fairseq.utils import apply_to_sample

from nat_ctc.folders import read_manifest
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.plugin.checkpoints import model_flags, read_checkpoint
from nat_ctc.plugin.model import NatCtcModel
from nat_ctc.publishing import new_folder
from nat_ctc.text.subwords import EOS, Subwords


def _state(path: Path) -> dict[str, Any]:
    state = read_checkpoint(path)
    if (state.get("cfg") or {}).get("task", {}).get("_name") != "nat_translation":
        raise ValueError(f"{path} was not trained with --task nat_translation.")
    return state


def subwords_of(path: Path) -> Subwords | None:
    """A checkpoint's own. It has none before format 3, or if it was trained on a folder from fairseq-preprocess."""
    model = _state(path)["task_state"].get("subwords")
    return Subwords(model) if model else None


@contextmanager
def dictionary_folder(path: Path, data: Path | None) -> Iterator[Path]:
    """Where fairseq finds a checkpoint's dictionaries: a temporary folder or, if it holds no subwords, `data`."""
    if (subwords := subwords_of(path)) is None:
        if data is None:
            raise ValueError(f"{path} does not hold its subwords. Give the data folder of its training as --data.")
        read_manifest(data, "data")
        yield data
        return
    with TemporaryDirectory() as parent:
        with new_folder(Path(parent, "data"), "data", {}) as folder:
            subwords.save(folder, _state(path)["task_state"]["languages"].split()[1::2])
        yield Path(parent, "data")


def load_hub(paths: list[Path], data: Path | None = None, **overrides: Any) -> GeneratorHubInterface:
    """What `from_pretrained` gives, with clear errors. Only a checkpoint without its subwords needs `data`."""
    for path in paths:
        if (name := model_flags(_state(path)).get("_name")) not in {None, *ARCH_MODEL_REGISTRY, *MODEL_REGISTRY}:
            raise ValueError(f"{path} is a {name} model, which is not one of ours. It needs its --user-dir.")
    states = [_state(path)["task_state"] for path in paths]
    languages = zip(("source_lang", "target_lang"), states[0].get("languages", "").split()[1::2], strict=False)
    with dictionary_folder(paths[0], data) as folder:
        flags = {"data": str(folder), **dict(languages), **overrides}
        models, cfg, task = load_model_ensemble_and_task(list(map(str, paths)), flags)
    for name in overrides.keys() & task.cfg.keys():  # fairseq skips a flag that is newer than the checkpoint
        task.cfg[name] = overrides[name]
    return GeneratorHubInterface(cfg, task, models)


def load_ctc(path: Path, data: Path | None, command: str) -> tuple[CtcTranslator, Any]:
    """An upsampling CTC model and its task, for a `command` that can use no other kind."""
    hub = load_hub([path], data)
    if not isinstance(model := hub.models[0], NatCtcModel) or not model.is_upsampling_ctc:
        raise ValueError(f"{path} is a {hub.cfg.model._name} model, and {command} takes only the nat_ctc_* kind.")
    return model.translator, hub.task


class LineTranslator:
    """`hub.translate` with one generator for all calls, which keeps its language model and its teacher loaded."""

    def __init__(
        self, hub: GeneratorHubInterface, subwords: Subwords, device: str | None = None, **generation: Any
    ) -> None:
        self.hub, self.subwords = hub.to(device or ("cuda" if torch.cuda.is_available() else "cpu")), subwords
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
