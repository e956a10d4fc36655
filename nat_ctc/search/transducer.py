"""Greedy and beam decoding of transducers. As with CTC, each model proposes, and all score exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nat_ctc.ctc.transducer import log_likelihood
from nat_ctc.models.layers import Encoded
from nat_ctc.models.transducer import Transducer
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.ranking import Search
from nat_ctc.text.subwords import BLANK, UNK
from nat_ctc.text.translations import Translation

_SPARE_LABELS = 16  # a translation has at most this many more tokens than twice its frames
_HOPELESS = 6.0  # nats behind a finished translation


def _propose(model: Transducer, frames: Encoded, search: Search) -> list[list[Hypothesis]]:
    """At each step, every hypothesis emits a label or moves on a frame; so equal prefixes meet, and are merged."""
    batch, beam, device = len(frames.lengths), search.beam, frames.lengths.device
    rows, lengths = torch.arange(batch, device=device)[:, None], frames.lengths[:, None]
    times = torch.zeros(batch, beam, dtype=torch.int64, device=device)
    hashes, paths = times.clone(), times[..., None][..., :0]
    scores = torch.full((batch, beam), -torch.inf, device=device)
    scores[:, 0], best_finished = 0, scores[:, :1].clone()
    states, memory = (each.view(batch, beam, -1) for each in model.predict(times.view(-1, 1)))
    finished: list[dict[Hypothesis, float]] = [{} for _ in range(batch)]
    # Every whole path has as many blanks, so in a beam a penalty would only favour those that put them off.
    penalty = model.config.blank_penalty if beam == 1 else 0.0
    is_later = torch.ones(beam, beam, dtype=torch.bool, device=device).tril(-1)
    while scores.isfinite().any():
        current = frames.states[rows, times.minimum(lengths - 1)]
        odds = model.emission_logits(current, states).float()[..., None]
        labels, symbols = (
            model.label_logits(current + states).log_softmax(2).topk(min(beam, model.config.symbols - UNK))
        )
        is_full = (paths.shape[2] - times >= 2 * lengths + _SPARE_LABELS)[..., None]
        waiting = F.logsigmoid(-odds) - penalty
        emitting = (F.logsigmoid(odds) + labels).masked_fill(is_full, -torch.inf)
        options = scores[..., None] + torch.cat([waiting, emitting], 2)
        scores, chosen = options.flatten(1).topk(beam)
        parents, symbol = chosen // options.shape[2], F.pad(symbols + UNK, (1, 0), value=BLANK).flatten(1)[rows, chosen]
        spoke = symbol != BLANK
        times, hashes = times[rows, parents] + ~spoke, hashes[rows, parents]
        hashes = torch.where(spoke, (hashes + symbol) * 0x2545F4914F6CDD1D ^ hashes >> 29, hashes)
        paths, memory = torch.cat([paths[rows, parents], symbol[..., None]], 2), memory[rows, parents]
        advanced = model.predict(symbol.view(-1, 1), memory.flatten(0, 1))
        states = torch.where(spoke[..., None], advanced[0].view_as(states), states[rows, parents])
        memory = torch.where(spoke[..., None], advanced[1].view_as(memory), memory)
        is_same = hashes[:, :, None] == hashes[:, None]
        scores = scores[:, None].masked_fill(~is_same, -torch.inf).logsumexp(2)
        scores = scores.masked_fill((is_same & is_later).any(2), -torch.inf)
        is_done = (times == lengths) & scores.isfinite()
        for b, k in is_done.nonzero().tolist():
            tokens = tuple(filter(None, paths[b, k].tolist()))
            finished[b][tokens] = scores[b, k].item() / (len(tokens) + 1) ** search.length_penalty
        best_finished = best_finished.maximum(scores.masked_fill(~is_done, -torch.inf).amax(1, keepdim=True))
        scores = scores.masked_fill(is_done | (scores < best_finished - _HOPELESS), -torch.inf)
    return [sorted(found, key=lambda tokens: -found[tokens])[:beam] or [()] for found in finished]


def _score(model: Transducer, frames: Encoded, origins: Tensor, targets: Tensor, sizes: Tensor) -> list[Tensor]:
    """Log probabilities (N,); and each label's in its likeliest frame, with that frame's origin, (N, U)."""
    blanks, labels = model.lattice(frames, targets)
    with torch.enable_grad():
        totals = log_likelihood(blanks, labels.requires_grad_(), frames.lengths, sizes)
        [posteriors] = torch.autograd.grad(totals.sum(), labels)
    likeliest = posteriors.argmax(1)
    return [totals.detach(), labels.detach().gather(1, likeliest[:, None])[:, 0], origins.gather(1, likeliest)]


@dataclass(frozen=True, kw_only=True)
class TransducerDecoder:
    """Called as `nat_ctc.search.decoder.Decoder` is."""

    models: Sequence[Transducer]
    search: Search

    @torch.no_grad()
    def __call__(self, tokens: Tensor, lengths: Tensor, forced: Sequence[Hypothesis | None]) -> list[list[Translation]]:
        passes: list[Any] = [(model, *model(tokens, lengths)) for model in self.models]
        proposals = [_propose(model, frames, self.search) for model, frames, _ in passes if None in forced]
        pools = [
            [*dict.fromkeys(each for found in proposals for each in found[b])] if given is None else [given]
            for b, given in enumerate(forced)
        ]
        found: list[list[Translation]] = [[] for _ in pools]
        for n in range(max(map(len, pools))):  # one hypothesis a sentence at a time, to bound the memory
            rows = [b for b, pool in enumerate(pools) if n < len(pool)]
            targets = pad_sequence([torch.tensor([*pools[b][n], UNK]) for b in rows], batch_first=True).to(
                tokens.device
            )
            sizes = torch.tensor([len(pools[b][n]) for b in rows], device=tokens.device)
            scored = [
                _score(model, Encoded(frames.states[rows], frames.lengths[rows]), origins[rows], targets, sizes)
                for model, frames, origins in passes
            ]
            totals, confidences = (torch.stack([each[field] for each in scored]).mean(0).tolist() for field in (0, 1))
            for b, total, confidence, sources in zip(rows, totals, confidences, scored[0][2].tolist(), strict=True):
                size = len(pools[b][n])
                score = total / (size + 1) ** self.search.length_penalty
                found[b].append(Translation(pools[b][n], score, confidence[:size], sources[:size]))
        return [sorted(options, key=lambda option: -option.score)[: self.search.nbest] for options in found]
