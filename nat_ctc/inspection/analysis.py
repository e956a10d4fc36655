"""Run a model on one sentence and collect what `nat-ctc inspect` draws."""

from dataclasses import dataclass

import numpy as np
import torch

from nat_ctc.ctc.alignment import frame_posteriors, path_entropy, viterbi_alignment
from nat_ctc.ctc.loss import ctc_loss
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.search.decoder import Decoder
from nat_ctc.text.subwords import BLANK, EOS

MAX_FRAMES = 400


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """The results for one sentence.

    The lattice aligns `target`: the reference if there is one, else the translation.
    """

    source: list[int]  # with <s> and </s>
    translation: list[int]
    target: list[int]
    posteriors: np.ndarray  # (T, V)
    occupancy: np.ndarray  # (T, U + 1), as from `frame_posteriors`
    viterbi: np.ndarray  # (T,), the column of `occupancy` that the best path takes
    log_likelihood: float
    entropy: float
    guesses: np.ndarray  # (depths, T), what decoding would pick after the split and after each decoder layer
    confidences: np.ndarray  # (depths, T)
    trained_depths: list[int]  # the depths that have their own CTC loss


@torch.no_grad()
def analyse(model: CtcTranslator, pieces: list[int], reference: list[int] | None) -> Inspection:
    """Translate `pieces`, and align the result or the `reference`. Layers without a CTC head use the final one."""
    source = [BLANK, *pieces, EOS]
    if not pieces or len(source) * model.config.upsampling > MAX_FRAMES:
        most = MAX_FRAMES // model.config.upsampling - 2
        raise ValueError(f"The sentence has {len(pieces)} pieces, but the picture needs from 1 to {most}.")
    tokens, lengths = torch.tensor([source]), torch.tensor([len(source)])
    translation = list(Decoder(models=[model])(tokens, lengths, [None])[0][0].tokens)
    target = translation if reference is None else reference
    encoded = model.encode(tokens, lengths)
    frames, _ = model.frames(tokens, encoded)
    logits = torch.cat([model.logits(head) for head in model.decode(frames, encoded, every_layer=True)])
    lattice = logits[-1:], torch.tensor([target], dtype=torch.int64), frames.lengths, [len(target)]
    loss = ctc_loss(*lattice).item()
    if loss == torch.inf:
        raise ValueError(f"The reference's {len(target)} pieces do not fit the sentence's {logits.shape[1]} frames.")
    path = viterbi_alignment(*lattice)[0].numpy()
    begins = (path != BLANK) & (path != np.append(BLANK, path[:-1]))
    posteriors = logits.softmax(2)
    logits[..., BLANK] -= model.config.blank_penalty
    guesses = logits.argmax(2)
    return Inspection(
        source=source,
        translation=translation,
        target=target,
        posteriors=posteriors[-1].numpy(),
        occupancy=frame_posteriors(*lattice)[0].numpy(),
        viterbi=begins.cumsum() * (path != BLANK),
        log_likelihood=-loss,
        entropy=path_entropy(*lattice).item(),
        guesses=guesses.numpy(),
        confidences=posteriors.gather(2, guesses[..., None])[..., 0].numpy(),
        trained_depths=[*model.config.intermediate_layers, model.config.decoder_layers],
    )
