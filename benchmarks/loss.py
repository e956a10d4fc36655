"""The losses, forward and backward, beside torch's.

B is the batch size, T the frames, U the most labels, V the vocabulary and D the width of the hidden states.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Annotated, Literal

import psutil
import torch
import torch.nn.functional as F
from torch import Tensor
from typer import Option

from benchmarks.harness import (
    Device,
    Seconds,
    command,
    in_new_process,
    peak_megabytes,
    print_header,
    print_machine,
    print_row,
    side_by_side,
)
from nat_ctc import CTCLoss, ctc_loss, linear_ctc_loss

# (B, T, U, V), from one sentence to 32,000 frames
LARGE_V = [(1, 50, 22, 4000), (1, 50, 22, 32_000), (16, 60, 25, 8000), (64, 40, 17, 4000), (40, 100, 40, 32_000)]
LARGE_V += [(500, 64, 27, 4000)]
SPEECH = [(1, 500, 90, 29), (8, 750, 150, 48), (32, 500, 100, 96), (32, 1000, 200, 29)]
# Speech in letters, from three seconds to thirty, and in subwords
DROP_IN = [(1, 150, 40, 30), (1, 1500, 250, 30), (16, 1500, 250, 30), (32, 500, 150, 32), (16, 400, 60, 500)]
DROP_IN += [(16, 400, 50, 5000)]
# (B, T, U, V, D)
LINEAR = [(1, 50, 22, 4000, 256), (64, 40, 17, 4000, 256), (16, 60, 25, 32_000, 512), (500, 64, 27, 4000, 256)]
MEMORY = (80, 100, 40, 32_000, 512)


class Table(StrEnum):
    LOGITS = "logits"
    PROJECTION = "projection"
    MEMORY = "memory"
    DROP_IN = "drop-in"


def labels(batch: int, frames: int, most: int, symbols: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """No frame is padding, which would favour us and rule out cuDNN."""
    lengths = torch.randint(most * 3 // 4, most + 1, (batch,))
    return torch.randint(1, symbols, (batch, most), device=device), torch.full((batch,), frames), lengths


def stock(time_major: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor) -> Tensor:
    return F.ctc_loss(time_major.log_softmax(2, dtype=torch.float32), targets, frames, lengths, reduction="sum")


def stock_forms(targets: Tensor, frames: Tensor, lengths: Tensor) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
    """The arguments as they are, and on a GPU also in the form that selects cuDNN."""
    forms = {"torch": (targets, frames, lengths)}
    if targets.is_cuda:
        flat = torch.cat([row[:length] for row, length in zip(targets.cpu(), lengths, strict=True)])
        forms["cuDNN"] = flat.int(), frames.int(), lengths.int()
    return forms


def stock_calls(logits: Tensor, *rest: Tensor) -> dict[str, Callable[[], object]]:
    """torch gets its own layout."""
    time_major = logits.detach().transpose(0, 1).contiguous().requires_grad_()
    return {name: partial(backward, stock, [time_major], *form) for name, form in stock_forms(*rest).items()}


def backward(loss: Callable[..., Tensor], inputs: list[Tensor], *rest: Tensor, **options: float) -> object:
    return torch.autograd.grad(loss(*inputs, *rest, **options), inputs)


def unfused(hidden: Tensor, weight: Tensor, *rest: Tensor) -> Tensor:
    return stock(F.linear(hidden.transpose(0, 1), weight), *rest)


def projection(shape: tuple[int, ...], device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    batch, frames, _, symbols, width = shape
    tensors = torch.randn(batch, frames, width), torch.randn(symbols, width) * width**-0.5
    return [tensor.to(device, dtype).requires_grad_() for tensor in tensors]


def time_logits(device: torch.device, dtype: torch.dtype, seconds: float) -> None:
    print_header("B, T, U, V", "torch, ms", "Ours, ms", "Speed-up", "With entropy / plain", "With spacing 1.5 / plain")
    for shape in LARGE_V + SPEECH:
        logits = torch.randn(shape[0], shape[1], shape[3], device=device, dtype=dtype, requires_grad=True)
        rest = labels(*shape, device)
        theirs, ours = stock_calls(logits, *rest), partial(backward, ctc_loss, [logits], *rest)
        options: dict[str, dict[str, float]] = {
            "plain": {},
            "entropy": {"entropy_weight": 0.2},
            "spacing": {"spacing": 1.5},
        }
        ms = side_by_side(theirs | {name: partial(ours, **option) for name, option in options.items()}, seconds)
        best, plain = min(ms[name] for name in theirs), ms["plain"]
        ratios = (f"{ms[name] / plain:.2f}" for name in ("entropy", "spacing"))
        print_row(", ".join(map(str, shape)), f"{best:.2f}", f"{plain:.2f}", f"{best / plain:.1f}x", *ratios)


def time_drop_in(device: torch.device, dtype: torch.dtype, seconds: float) -> None:
    """Both modules get the same (T, B, V) log probabilities, but torch's needs them in float32."""
    print_header("B, T, U, V", "torch.nn.CTCLoss, ms", "nat_ctc.CTCLoss, ms", "Speed-up")
    for shape in DROP_IN:
        log_probs = torch.randn(shape[1], shape[0], shape[3], device=device).log_softmax(2).requires_grad_()
        rest, narrow = labels(*shape, device), log_probs.detach().to(dtype).requires_grad_()
        forms = stock_forms(*rest).items()
        theirs = {name: partial(backward, torch.nn.CTCLoss(), [log_probs], *form) for name, form in forms}
        ms = side_by_side(theirs | {"ours": partial(backward, CTCLoss(), [narrow], *rest)}, seconds)
        best = min(ms[name] for name in theirs)
        print_row(", ".join(map(str, shape)), f"{best:.2f}", f"{ms['ours']:.2f}", f"{best / ms['ours']:.1f}x")


def three_products(hidden: Tensor, weight: Tensor, outputs: list[Tensor]) -> None:
    """The floor of a projection and its loss: the logits, and the two gradients."""
    torch.mm(hidden, weight.T, out=outputs[0])
    torch.mm(outputs[0], weight, out=outputs[1])
    torch.mm(outputs[0].T, hidden, out=outputs[2])


def time_projection(device: torch.device, dtype: torch.dtype, seconds: float) -> None:
    print_header("B, T, U, V, D", "Unfused, ms", "Three matrix products, ms", "Ours, ms", "Speed-up", "Ours / products")
    for shape in LINEAR:
        inputs, rest = projection(shape, device, dtype), labels(*shape[:4], device)
        hidden, weight = inputs[0].detach().flatten(0, 1), inputs[1].detach()
        outputs = [hidden.new_empty(len(hidden), len(weight)), torch.empty_like(hidden), torch.empty_like(weight)]
        calls: dict[str, Callable[[], object]] = {
            "unfused": partial(backward, unfused, inputs, *rest),
            "floor": partial(three_products, hidden, weight, outputs),
            "ours": partial(backward, linear_ctc_loss, inputs, *rest),
        }
        theirs, floor, ours = side_by_side(calls, seconds).values()
        times = (f"{ms:.1f}" for ms in (theirs, floor, ours))
        print_row(", ".join(map(str, shape)), *times, f"{theirs / ours:.1f}x", f"{ours / floor:.2f}")


def added_megabytes(loss: Callable[..., Tensor], device: torch.device, dtype: torch.dtype) -> float:
    """What one call adds to the peak memory of a new process, gradients included."""
    backward(loss, projection((2, 9, 3, 40, 8), device, dtype), *labels(2, 9, 3, 40, device))  # compiles
    inputs, rest = projection(MEMORY, device, dtype), labels(*MEMORY[:4], device)
    on_gpu = device.type == "cuda"
    before = (torch.cuda.memory_allocated(device) if on_gpu else psutil.Process().memory_info().rss) / 1e6
    backward(loss, inputs, *rest)
    return (torch.cuda.max_memory_allocated(device) / 1e6 if on_gpu else peak_megabytes()) - before


def measure_memory(device: torch.device, dtype: torch.dtype) -> None:
    theirs, ours = (
        in_new_process(partial(added_megabytes, loss, device, dtype)) for loss in (unfused, linear_ctc_loss)
    )
    print_header("B, T, U, V, D", "Unfused, peak MB", "Ours, peak MB", "Saving")
    print_row(", ".join(map(str, MEMORY)), f"{theirs:,.0f}", f"{ours:,.0f}", f"{theirs / ours:.1f}x")


def main(
    only: Annotated[list[Table] | None, Option(help="The table to print. May be repeated. Default: all.")] = None,
    device: Device = "cpu",
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], Option(help="Of the inputs.")] = "float32",
    seconds: Seconds = 1,
) -> None:
    """Time ctc_loss, linear_ctc_loss and CTCLoss beside torch's, and measure the memory of linear_ctc_loss."""
    print_machine("torch", "numba" if device == "cpu" else "triton", device=device)
    print(f"{dtype}, torch threads: {torch.get_num_threads()}")
    torch.manual_seed(0)
    tables: dict[Table, Callable[[torch.device, torch.dtype], None]] = {
        Table.LOGITS: partial(time_logits, seconds=seconds),
        Table.PROJECTION: partial(time_projection, seconds=seconds),
        Table.MEMORY: measure_memory,
        Table.DROP_IN: partial(time_drop_in, seconds=seconds),
    }
    for table in only or Table:
        tables[table](torch.device(device), getattr(torch, dtype))


app = command(main)
if __name__ == "__main__":
    app()
