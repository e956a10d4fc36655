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
        self.manifest: dict[str, Any] = read_manifest(folder, KIND)
        recorded = self.manifest.pop("checksum", None)
        if recorded != manifest_checksum(self.manifest):
            raise ValueError(f"{folder / MANIFEST} is damaged. Restore it, or export the model again.")

    def __contains__(self, name: str) -> bool:
        return name in self.manifest["checksums"]

    def read(self, name: str) -> bytes:
        path = self.folder / name
        if not path.is_file() or checksum(data := path.read_bytes()) != self.manifest["checksums"][name]:
            raise ValueError(f"{path} is missing or damaged. Restore it, or export the model again.")
        return data

    def segmenter(self, glossary: Glossary | None = None) -> Segmenter:
        """The model's text pipeline."""
        manifest, subwords = self.manifest, Subwords(self.read(FILE_NAME))
        languages = manifest["source"], manifest["target"]
        return Segmenter(subwords, languages, manifest["placeholders"], manifest.get("hints", False), glossary)


def manifest_checksum(manifest: dict[str, Any]) -> str:
    """Of the entries that the runtime acts on, however the manifest's text is laid out."""
    names: tuple[str, ...] = "source", "target", "placeholders", "parameters", "config", "checksums"
    names += ("hints",) * manifest.get("hints", False)
    return checksum(json.dumps([manifest.get(name) for name in names], sort_keys=True).encode())
