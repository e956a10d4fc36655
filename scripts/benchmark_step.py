"""Time a training step beside the same model on stock torch operations, in float32 with F.ctc_loss.

Both sides run the forward and backward passes, clipping and the same optimiser. Neither glances:
torch has no Viterbi alignment.
"""

import argparse
from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
from timing import machine, print_row, side_by_side
from torch import Tensor

from nat_ctc.models import fused
from nat_ctc.models.translator import SIZES, SMALL, CtcTranslator, TranslatorConfig
from nat_ctc.training.muon import Muon, mark_hidden_matrices
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.precision import autocast, bf16_is_fast
from nat_ctc.training.prior import LabelPrior

# size, vocabulary, sentences, source tokens
CASES = [("tiny", 3000, 64, 19), ("tiny", 8000, 32, 60), ("iwslt", 10_000, 64, 26), ("base", 32_000, 32, 32)]


def ours(model: CtcTranslator, batch: Batch, objective: Objective | None = None) -> Tensor:
    return (objective or Objective())(model, LabelPrior(1), batch)[0]


def stock(model: CtcTranslator, batch: Batch) -> Tensor:
    with fused.stock_operations():
        frames, _ = model(batch.sources, batch.source_lengths)
    log_probs = F.linear(frames.states.transpose(0, 1), model.embedding.weight).log_softmax(2)
    return F.ctc_loss(log_probs, batch.targets, frames.lengths, batch.target_lengths, reduction="sum")


def step(loss: partial[Tensor], optimiser: Muon, precision: str, device: torch.device) -> None:
    with autocast(precision, device):
        value = loss()
    value.backward()
    torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    with autocast(precision, device):
        optimiser.step()
    optimiser.zero_grad()


def head_and_sampling(device: torch.device) -> None:
    """Tokens follow Zipf's law, so that a batch has as many different labels as one of real text."""
    symbols, sentences, length = 8000, 96, 25
    sources, targets = (4 * (symbols / 4) ** torch.rand(2, sentences, length, device=device)).long()
    lengths, calls = torch.full((sentences,), length, device=device), {}
    for context, samples in product((0, 4), (0, 800)):
        model = CtcTranslator(TranslatorConfig(symbols=symbols, upsampling=2, label_context=context, **SMALL)).to(
            device
        )
        mark_hidden_matrices(model)
        objective = Objective(head_weight=0.7, sampled_labels=samples)
        loss = partial(ours, model, Batch(sources, lengths, targets, lengths), objective)
        calls[f"{context} | {samples}"] = partial(step, loss, Muon(model.parameters(), lr=1e-5), "auto", device)
    print_row("`--label-context`", "`--sampled-labels`", "ms", header=True)
    for name, milliseconds in side_by_side(calls, 5).items():
        print_row(name, f"{milliseconds:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device = parser.parse_args().device
    print(f"{machine(device)}, ours in {'bfloat16' if bf16_is_fast(device) else 'float32'}")
    print_row(
        "Model", "V", "Sentences x tokens", "Stock, ms", "Ours, ms", "Speed-up", "Our matrix products", header=True
    )
    for size, symbols, sentences, length in CASES:
        model = CtcTranslator(TranslatorConfig(symbols=symbols, upsampling=2, **SIZES[size])).to(device)
        mark_hidden_matrices(model)
        optimiser, lengths = Muon(model.parameters(), lr=1e-5), torch.full((sentences,), length, device=device)
        sources, targets = torch.randint(4, symbols, (2, sentences, length), device=device)
        batch = Batch(sources, lengths, targets, lengths)
        calls = {
            loss.__name__: partial(step, partial(loss, model, batch), optimiser, precision, device)
            for loss, precision in ((stock, "fp32"), (ours, "auto"))
        }
        theirs, mine = side_by_side(calls, 5).values()
        with torch.profiler.profile() as profile:
            calls["ours"]()
        products = (event for event in profile.key_averages() if event.key.rstrip("_").endswith("mm"))
        floor = (
            sum(e.self_cpu_time_total if device.type == "cpu" else e.self_device_time_total for e in products) / 1000
        )
        times = (f"{theirs:.0f}", f"{mine:.0f}", f"{theirs / mine:.2f}x", f"{floor:.0f} ms")
        print_row(f"nat_ctc_{size}", f"{symbols:,}", f"{sentences} x {length}", *times)
    head_and_sampling(device)


if __name__ == "__main__":
    main()
