"""The files of a model folder."""

import json
from pathlib import Path
from typing import Any

from nat_ctc.folders import MANIFEST, checksum, read_manifest
from nat_ctc.text.glossary import Glossary
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import FILE_NAME, Subwords

KIND = "model"
GRAPH, WEIGHTS, SHORTLIST = "model.onnx", "weights.safetensors", "shortlist.safetensors"
PROGRAM = "program.safetensors"
WHOLE_PROGRAM = "avx2.safetensors"  # of format 1, where each engine's file holds a copy of the weights
DEMO = Path(__file__).with_name("demo")


class Stored:
    """A model folder whose files are checked as they are read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts: dict[str, Any] = read_manifest(folder, KIND)
        recorded = self.facts.pop("checksum", None)
        if recorded != facts_checksum(self.facts):
            raise ValueError(f"{folder / MANIFEST} is damaged. Restore it, or export the model again.")

    def __contains__(self, name: str) -> bool:
        return name in self.facts["checksums"]

    def read(self, name: str) -> bytes:
        path = self.folder / name
        if not path.is_file() or checksum(data := path.read_bytes()) != self.facts["checksums"][name]:
            raise ValueError(f"{path} is missing or damaged. Restore it, or export the model again.")
        return data

    def segmenter(self, glossary: Glossary | None = None) -> Segmenter:
        """The model's text pipeline."""
        facts, subwords = self.facts, Subwords(self.read(FILE_NAME))
        languages = facts["source"], facts["target"]
        return Segmenter(subwords, languages, facts["placeholders"], facts.get("hints", False), glossary)


def facts_checksum(facts: dict[str, Any]) -> str:
    """Of the entries that the runtime acts on, however the manifest's text is laid out."""
    names: tuple[str, ...] = "source", "target", "placeholders", "parameters", "config", "checksums"
    names += ("hints",) * facts.get("hints", False)
    return checksum(json.dumps([facts.get(name) for name in names], sort_keys=True).encode())
