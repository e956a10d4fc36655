"""`nat-ctc finetune`: from an exported model and some translations to another exported model."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.numpy import load

from nat_ctc.exporting.folder import export
from nat_ctc.progress import console
from nat_ctc.publishing import check_folder
from nat_ctc.runtime import stored
from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.runtime.torch_model import load_model
from nat_ctc.runtime.translator import Translator
from nat_ctc.text.scores import Scorer, Scores, tokenizer_for
from nat_ctc.training.adapting import adapt
from nat_ctc_data_prep.corpus import files_of, read_pairs
from nat_ctc_data_prep.prepare import prepare


def finetune(
    folder: Path | None, train: list[Path], valid: Path | None, out: Path, seconds: float
) -> tuple[Scores, Scores, int]:
    """Write `out`. Returns the scores before and after, and the number of held-out pairs that they are of."""
    source, deadline = stored.Stored(folder or stored.DEMO), time.monotonic() + seconds
    segmenter, start = source.segmenter(), load_model(source).to("cuda" if torch.cuda.is_available() else "cpu")
    languages, valids = segmenter.languages, [valid] if valid else []
    inputs = [source.folder, *(file for path in (*train, *valids) for file in files_of(path, languages))]
    check_folder(out, stored.KIND, inputs)

    def goes_on(updates: int, bits: float) -> bool:
        console.print(f"update {updates}: {bits:.3f} bits a token on the held-out pairs")
        return time.monotonic() < deadline

    with TemporaryDirectory() as parent:
        prepare(data := Path(parent, "data"), languages, train, valids, subwords=segmenter.subwords)
        pairs, held_out = (list(read_pairs(data / "text" / split, languages)) for split in ("train", "valid"))
        if (model := adapt(start, segmenter, pairs, held_out, goes_on)) is start:
            console.print("Training did not help on the held-out pairs, so the weights stay as they were.")
        earlier = Shortlist(**load(source.read(stored.SHORTLIST))) if stored.SHORTLIST in source else None
        int8 = source.facts["precision"] == "int8"
        export(model.cpu(), segmenter, data, out, int8=int8, shortlist=bool(earlier), earlier=earlier, inputs=inputs)
    scorer, (sources, references) = Scorer(tokenizer_for(languages[1])), zip(*held_out, strict=True)
    before, after = (scorer(Translator(each).translate(sources), references) for each in (source.folder, out))
    return before, after, len(held_out)
