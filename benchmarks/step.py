"""A training step: beside stock torch, with the label head and sampled labels, and for each objective."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from itertools import product
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode
from typer import Option

from benchmarks.harness import Device, Seconds, command, print_header, print_machine, print_row, side_by_side
from nat_ctc.ctc.transducer import log_likelihood
from nat_ctc.models import fused
from nat_ctc.models.fertility import FertilityConfig, FertilityTranslator
from nat_ctc.models.transducer import Transducer
from nat_ctc.models.translator import SIZES, SMALL, CtcTranslator, TranslatorConfig
from nat_ctc.training.fertility import FertilityObjective
from nat_ctc.training.muon import Muon, mark_hidden_matrices
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.precision import autocast, bf16_is_fast
from nat_ctc.training.prior import LabelPrior

# size, vocabulary, sentences, source tokens
CASES = [("tiny", 3000, 64, 19), ("tiny", 8000, 32, 60), ("iwslt", 10_000, 64, 26), ("base", 32_000, 32, 32)]


class Table(StrEnum):
    STOCK = "stock"
    HEAD = "head"
    OBJECTIVES = "objectives"


def ours(model: CtcTranslator, batch: Batch, objective: Objective | None = None) -> Tensor:
    return (objective or Objective())(model, LabelPrior(1), batch)[0]


def stock(model: CtcTranslator, batch: Batch) -> Tensor:
    with fused.stock_operations():
        frames, _ = model(batch.sources, batch.source_lengths)
    log_probs = F.linear(frames.states.transpose(0, 1), model.embedding.weight).log_softmax(2)
    return F.ctc_loss(log_probs, batch.targets, frames.lengths, batch.target_lengths, reduction="sum")


def step(loss: Callable[[], Tensor], optimiser: Muon, precision: str, device: torch.device) -> None:
    with autocast(precision, device):
        value = loss()
    value.backward()
    torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    with autocast(precision, device):
        optimiser.step()
    optimiser.zero_grad()


def matrix_product_ms(call: Callable[[], object], device: torch.device) -> float:
    """The time that one call spends in matrix products, by torch's profiler."""
    with torch.profiler.profile() as profile:
        call()
    events = (event for event in profile.key_averages() if event.key.rstrip("_").endswith("mm"))
    return sum(e.self_cpu_time_total if device.type == "cpu" else e.self_device_time_total for e in events) / 1000


def time_against_stock(device: torch.device, seconds: float) -> None:
    """Both sides run forward, backward, clipping and the same optimiser. The stock side is in float32.

    Neither glances: torch has no Viterbi alignment.
    """
    print_header("Model", "V", "Sentences x tokens", "Stock, ms", "Ours, ms", "Speed-up", "Our matrix products, ms")
    for size, symbols, sentences, length in CASES:
        model = CtcTranslator(TranslatorConfig(symbols=symbols, upsampling=2, **SIZES[size])).to(device)
        mark_hidden_matrices(model)
        optimiser, lengths = Muon(model.parameters(), lr=1e-5), torch.full((sentences,), length, device=device)
        sources, targets = torch.randint(4, symbols, (2, sentences, length), device=device)
        batch = Batch(sources, lengths, targets, lengths)
        calls = {
            "stock": partial(step, partial(stock, model, batch), optimiser, "fp32", device),
            "ours": partial(step, partial(ours, model, batch), optimiser, "auto", device),
        }
        ms, floor = side_by_side(calls, seconds), matrix_product_ms(calls["ours"], device)
        times = f"{ms['stock']:.0f}", f"{ms['ours']:.0f}", f"{ms['stock'] / ms['ours']:.2f}x", f"{floor:.0f}"
        print_row(f"nat_ctc_{size}", f"{symbols:,}", f"{sentences} x {length}", *times)


def time_head(device: torch.device, seconds: float) -> None:
    """Tokens follow Zipf's law, so that a batch has about as many different labels as one of real text."""
    symbols, sentences, length = 8000, 96, 25
    sources, targets = (4 * (symbols / 4) ** torch.rand(2, sentences, length, device=device)).long()
    lengths, calls = torch.full((sentences,), length, device=device), {}
    batch = Batch(sources, lengths, targets, lengths)
    shape: dict[str, Any] = {"symbols": symbols, "upsampling": 2, **SMALL}
    for context, samples in product((0, 4), (0, 800)):
        config = TranslatorConfig(label_context=context, **shape)
        mark_hidden_matrices(model := CtcTranslator(config).to(device))
        loss = partial(ours, model, batch, Objective(head_weight=0.7, sampled_labels=samples))
        calls[context, samples] = partial(step, loss, Muon(model.parameters(), lr=1e-5), "auto", device)
    print(f"\nnat_ctc_small, V = {symbols:,}, {sentences} sentences of {length} tokens:")
    print_header("`--label-context`", "`--sampled-labels`", "ms", "Relative to the first row")
    for settings, milliseconds in (ms := side_by_side(calls, seconds)).items():
        print_row(*settings, f"{milliseconds:.0f}", f"{milliseconds / ms[0, 0]:.2f}")


def objectives(device: torch.device) -> dict[str, Callable[[], tuple[Tensor, object]]]:
    """Each architecture and objective at tiny size, as a function whose first result is the loss."""
    shape: dict[str, Any] = {"symbols": 4000, **SIZES["tiny"]}
    tokens, lengths = torch.randint(4, 4000, (64, 19), device=device), torch.full((64,), 19, device=device)
    batch, prior = Batch(tokens, lengths, tokens, lengths, False, torch.ones_like(tokens)), LabelPrior(4000).to(device)
    ctc = CtcTranslator(config := TranslatorConfig(upsampling=2, **shape)).to(device)
    conditioning = TranslatorConfig(upsampling=2, self_conditioning=True, intermediate_layers=(1,), **shape)
    conditioned, transducer = CtcTranslator(conditioning).to(device), Transducer(config).to(device)
    fertility, fertility_ctc = (FertilityTranslator(FertilityConfig(upsampling=k, **shape)).to(device) for k in (1, 2))

    def transducer_loss() -> tuple[Tensor, None]:
        frames, _ = transducer(tokens, lengths)
        return -log_likelihood(*transducer.lattice(frames, tokens), frames.lengths, lengths).sum(), None

    return {
        "CTC": partial(Objective(), ctc, prior, batch),
        "with glancing": partial(Objective(glancing=0.5), ctc, prior, batch),
        "with entropy and spacing": partial(Objective(entropy_weight=0.2, spacing=1.5), ctc, prior, batch),
        "with a label prior": partial(Objective(label_prior=0.3), ctc, prior, batch),
        "with consistency": partial(Objective(consistency_weight=0.2), ctc, prior, batch),
        "with n-gram matching": partial(Objective(ngram_weight=1), ctc, prior, batch),
        "Self-conditioned": partial(Objective(intermediate_weight=0.3), conditioned, prior, batch),
        "Fertility": partial(FertilityObjective(label_smoothing=0.1), fertility, batch),
        "Fertility with CTC": partial(Objective(), fertility_ctc, prior, batch),
        "Transducer": transducer_loss,
    }


def time_objectives(device: torch.device, seconds: float) -> None:
    """Forward and backward in float32. The floor is the step's matrix products at the rate of one large product."""

    def forward_and_backward(loss: Callable[[], tuple[Tensor, object]]) -> None:
        loss()[0].backward()

    square = torch.randn(1024, 1024, device=device)
    print_header("Training step: tiny, 64 sentences of 19 tokens", "ms", "Floor, ms", "Ratio")
    for name, loss in objectives(device).items():
        with fused.stock_operations(), FlopCounterMode(display=False) as counter:
            forward_and_backward(loss)
        ms = side_by_side({"step": partial(forward_and_backward, loss), "product": lambda: square @ square}, seconds)
        floor = counter.get_total_flops() / (2 * len(square) ** 3) * ms["product"]
        print_row(name, f"{ms['step']:.0f}", f"{floor:.0f}", f"{ms['step'] / floor:.1f}")


def main(
    only: Annotated[list[Table] | None, Option(help="The table to print. May be repeated. Default: all.")] = None,
    device: Device = "cpu",
    seconds: Seconds = 2,
) -> None:
    """Time a training step beside the same model on stock torch operations, and then with each option."""
    print_machine("torch", "numba" if device == "cpu" else "triton", device=device)
    precision = "bfloat16" if bf16_is_fast(torch.device(device)) else "float32"
    print(f"--precision auto is {precision}, torch threads: {torch.get_num_threads()}")
    torch.manual_seed(0)
    tables = {Table.STOCK: time_against_stock, Table.HEAD: time_head, Table.OBJECTIVES: time_objectives}
    for table in only or Table:
        tables[table](torch.device(device), seconds)


app = command(main)
if __name__ == "__main__":
    app()
