"""Open checkpoints for nat-ctc's own commands."""

from pathlib import Path
from typing import Any

from fairseq.checkpoint_utils import load_model_ensemble_and_task
from fairseq.hub_utils import GeneratorHubInterface

from nat_ctc.folders import read_manifest
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.plugin.checkpoints import read_checkpoint


def load_hub(paths: list[Path], data: Path, **overrides: Any) -> GeneratorHubInterface:
    """What `from_pretrained` gives, with clear errors for a bad checkpoint or data folder."""
    read_manifest(data, "data")
    for path in paths:
        if read_checkpoint(path)["cfg"]["task"]["_name"] != "nat_translation":
            raise ValueError(f"{path} was not trained with --task nat_translation.")
    models, cfg, task = load_model_ensemble_and_task(list(map(str, paths)), {"data": str(data), **overrides})
    return GeneratorHubInterface(cfg, task, models)


def load_ctc(path: Path, data: Path, command: str) -> tuple[CtcTranslator, Any]:
    """An upsampling CTC model and its task, for a `command` that can use no other kind."""
    hub = load_hub([path], data)
    if type(model := getattr(hub.models[0], "translator", None)) is not CtcTranslator:
        raise ValueError(f"{path} is a {hub.cfg.model._name} model, and {command} takes only the nat_ctc_* kind.")
    return model, hub.task
