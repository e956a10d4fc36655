"""`nat-ctc finetune`: fine-tune an exported model on the user's translations, and export the result."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.numpy import load

from nat_ctc.exporting.folder import export
from nat_ctc.progress import console
from nat_ctc.publishing import check_folder, new_folder
from nat_ctc.runtime import stored
from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.runtime.torch_model import load_model
from nat_ctc.runtime.translator import Translator
from nat_ctc.text.scores import Scorer, Scores, tokenizer_for
from nat_ctc.training.adapting import adapt
from nat_ctc_data_prep.corpus import files_of, read_pairs
from nat_ctc_data_prep.prepare import prepare


def _copy(source: stored.Stored, out: Path, inputs: list[Path]) -> None:
    with new_folder(
        out, stored.KIND, source.manifest | {"checksum": stored.manifest_checksum(source.manifest)}, inputs
    ) as folder:
        for name in source.manifest["checksums"]:
            (folder / name).write_bytes(source.read(name))


def finetune(
    folder: Path | None, train: list[Path], valid: Path | None, out: Path, strength: float, seconds: float
) -> tuple[Scores, Scores, int]:
    """Write `out`. Returns the held-out scores before and after fine-tuning, and the number of held-out pairs."""
    source, deadline = stored.Stored(folder or stored.DEMO), time.monotonic() + seconds
    segmenter, start = source.segmenter(), load_model(source).to("cuda" if torch.cuda.is_available() else "cpu")
    languages, valids = segmenter.languages, [valid] if valid else []
    inputs = [source.folder, *(file for path in (*train, *valids) for file in files_of(path, languages))]
    check_folder(out, stored.KIND, inputs)

    def report(updates: int, bits: float) -> None:
        console.print(f"update {updates}: {bits:.3f} bits per token on the held-out pairs")

    with TemporaryDirectory() as parent:
        prepare(data := Path(parent, "data"), languages, train, valids, subwords=segmenter.subwords)
        pairs, held_out = (list(read_pairs(data / "text" / split, languages)) for split in ("train", "valid"))
        if (model := adapt(start, segmenter, pairs, held_out, strength, deadline, report)) is start:
            console.print("Training did not help on the held-out pairs, so the model stays as it was.")
            _copy(source, out, inputs)
        else:
            earlier = Shortlist(**load(source.read(stored.SHORTLIST))) if stored.SHORTLIST in source else None
            options = {"int8": source.manifest["precision"] == "int8", "shortlist": earlier is not None}
            export(model.cpu(), segmenter, data, out, earlier=earlier, inputs=inputs, **options)
    scorer, (sources, references) = Scorer(tokenizer_for(languages[1])), zip(*held_out, strict=True)
    before, after = (scorer(Translator(each).translate(sources), references) for each in (source.folder, out))
    return before, after, len(held_out)
