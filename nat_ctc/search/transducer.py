"""Greedy and beam decoding of transducers. As with CTC, each model proposes, and all score every proposal exactly."""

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

_EXTRA_LABELS = 16  # a translation has at most 2 * frames + this many tokens
_PRUNING_MARGIN = 6.0  # a hypothesis is dropped once it is this many nats below a finished one


def _propose(model: Transducer, frames: Encoded, search: Search) -> list[list[Hypothesis]]:
    """Alignment-length synchronous beam search.

    At each step, every hypothesis either emits a label, or emits the blank and moves to the next frame. Equal prefixes
    are therefore in the same frame, and can be merged.
    """
    batch, beam, device = len(frames.lengths), search.beam, frames.lengths.device
    rows, lengths = torch.arange(batch, device=device)[:, None], frames.lengths[:, None]
    times = torch.zeros(batch, beam, dtype=torch.int64, device=device)
    hashes, paths = times.clone(), times[..., None][..., :0]
    scores = torch.full((batch, beam), -torch.inf, device=device)
    best_finished = torch.full((batch, 1), -torch.inf, device=device)
    scores[:, 0] = 0  # the search starts with one empty hypothesis
    states, memory = (each.view(batch, beam, -1) for each in model.predict(times.view(-1, 1)))
    finished: list[dict[Hypothesis, float]] = [{} for _ in range(batch)]
    # Every complete path has one blank per frame. In a beam, a blank penalty would only favour paths that delay them.
    penalty = model.config.blank_penalty if beam == 1 else 0.0
    follows = torch.ones(beam, beam, dtype=torch.bool, device=device).tril(-1)
    while scores.isfinite().any():
        current = frames.states[rows, times.minimum(lengths - 1)]
        emission_logits = model.emission_logits(current, states).float()[..., None]
        log_probs = model.label_logits(current + states).log_softmax(2)
        label_log_probs, symbols = log_probs.topk(min(beam, model.config.symbols - UNK))
        is_full = (paths.shape[2] - times >= 2 * lengths + _EXTRA_LABELS)[..., None]
        blank_scores = F.logsigmoid(-emission_logits) - penalty
        label_scores = (F.logsigmoid(emission_logits) + label_log_probs).masked_fill(is_full, -torch.inf)
        options = scores[..., None] + torch.cat([blank_scores, label_scores], 2)
        scores, chosen = options.flatten(1).topk(beam)
        parents = chosen // options.shape[2]
        symbol = F.pad(symbols + UNK, (1, 0), value=BLANK).flatten(1)[rows, chosen]
        emitted_label = symbol != BLANK
        times, hashes = times[rows, parents] + ~emitted_label, hashes[rows, parents]
        hashes = torch.where(emitted_label, (hashes + symbol) * 0x2545F4914F6CDD1D ^ hashes >> 29, hashes)
        paths, memory = torch.cat([paths[rows, parents], symbol[..., None]], 2), memory[rows, parents]
        advanced = model.predict(symbol.view(-1, 1), memory.flatten(0, 1))
        states = torch.where(emitted_label[..., None], advanced[0].view_as(states), states[rows, parents])
        memory = torch.where(emitted_label[..., None], advanced[1].view_as(memory), memory)
        # Merge equal prefixes: the first one gets the sum of their probabilities, and the others are dropped.
        is_same = hashes[:, :, None] == hashes[:, None]
        scores = scores[:, None].masked_fill(~is_same, -torch.inf).logsumexp(2)
        scores = scores.masked_fill((is_same & follows).any(2), -torch.inf)
        is_done = (times == lengths) & scores.isfinite()
        for b, k in is_done.nonzero().tolist():
            tokens = tuple(filter(None, paths[b, k].tolist()))
            finished[b][tokens] = scores[b, k].item() / (len(tokens) + 1) ** search.length_penalty
        best_finished = best_finished.maximum(scores.masked_fill(~is_done, -torch.inf).amax(1, keepdim=True))
        scores = scores.masked_fill(is_done | (scores < best_finished - _PRUNING_MARGIN), -torch.inf)
    return [sorted(found, key=lambda tokens: -found[tokens])[:beam] or [()] for found in finished]


def _score(model: Transducer, frames: Encoded, origins: Tensor, targets: Tensor, sizes: Tensor) -> list[Tensor]:
    """Each target's log probability (N,).

    Also each label's log probability in its likeliest frame, and that frame's source position, both (N, U).
    """
    blanks, labels = model.lattice(frames, targets)
    with torch.enable_grad():
        totals = log_likelihood(blanks, labels.requires_grad_(), frames.lengths, sizes)
        [posteriors] = torch.autograd.grad(totals.sum(), labels)
    likeliest = posteriors.argmax(1)
    return [totals.detach(), labels.detach().gather(1, likeliest[:, None])[:, 0], origins.gather(1, likeliest)]


@dataclass(frozen=True, kw_only=True)
class TransducerDecoder:
    """Has the interface of `nat_ctc.search.decoder.Decoder`."""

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
        for n in range(max(map(len, pools))):  # score the nth hypothesis of all sentences together, to bound the memory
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
