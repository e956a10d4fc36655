"""The steps between a layer's matrix products: Numba kernels on a CPU, stock torch elsewhere.

On a CPU, torch's dropout masks and biased attention take longer than all of the products.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import handle_torch_function, has_torch_function

from nat_ctc.jit.lanes import LANES
from nat_ctc.models.fused.attention import Attention
from nat_ctc.models.fused.dropout import AddDropout, ReluDropout

_stock = ContextVar("stock", default=False)
# Not cuDNN's: it builds a plan for each new shape in each thread, and batches of text have many shapes.
_GPU_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_backend_lock = threading.Lock()  # torch keeps one choice of backends for all threads


@contextmanager
def stock_operations() -> Iterator[None]:
    """Use only torch's own operations, as a reference or for tracing."""
    token = _stock.set(True)
    try:
        yield
    finally:
        _stock.reset(token)


def _fusable(tensor: Tensor, width: int) -> bool:
    if torch.compiler.is_compiling() or _stock.get():
        return False
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.bfloat16) and width % LANES == 0


def _is_traced(tensor: Tensor) -> bool:
    """Whether a `TorchFunctionMode` is tracing, which should see attention as one operation."""
    return not torch.compiler.is_compiling() and _stock.get() and has_torch_function((tensor,))


def dropout(values: Tensor, rate: float) -> Tensor:
    """`dropout(values, rate)`."""
    if rate and _fusable(values, values.numel()):
        return AddDropout.apply(None, values, rate)
    return F.dropout(values, rate) if rate else values


def add_dropout(stream: Tensor, update: Tensor, rate: float) -> Tensor:
    """`stream + dropout(update, rate)`, for equal shapes."""
    if rate and _fusable(update, update.shape[-1]):
        return AddDropout.apply(stream, update, rate)
    return stream + dropout(update, rate)


def relu_dropout(values: Tensor, rate: float) -> Tensor:
    """`dropout(relu(values), rate)`. May overwrite `values`."""
    if rate and _fusable(values, values.shape[-1]):
        return ReluDropout.apply(values, rate)
    return dropout(values.relu_(), rate)


def distance_biases(by_distance: Tensor, length: int) -> Tensor:
    """The bias of each query and key, (H, T, T)."""
    positions, reach = torch.arange(length, device=by_distance.device), by_distance.shape[1] // 2
    return by_distance[:, (positions[:, None] - positions).clamp(-reach, reach) + reach]


def _scaled_dot_product(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """torch's attention of (B, H, T, D / H) inputs, with the heads joined: (B, T, D)."""
    if queries.is_cpu:
        heads = F.scaled_dot_product_attention(queries, keys, values, mask)
    else:
        with nullcontext() if torch.compiler.is_compiling() else _backend_lock, sdpa_kernel(_GPU_BACKENDS):
            heads = F.scaled_dot_product_attention(queries, keys, values, mask)
    return heads.transpose(1, 2).flatten(2)


def attention(queries: Tensor, keys_values: Tensor, heads: int, live: Tensor) -> Tensor:
    """Attention of `queries` (B, T, D) to the `live` (B, S) among `keys_values` (B, S, 2D)."""
    if _is_traced(queries):
        return handle_torch_function(attention, (queries,), queries, keys_values, heads, live)
    keys, values = keys_values.unflatten(2, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    queries = queries.unflatten(2, (heads, -1)).transpose(1, 2)
    return _scaled_dot_product(queries, keys, values, live[:, None, None])


def self_attention(packed: Tensor, by_distance: Tensor, lengths: Tensor) -> Tensor:
    """Attention of every position to those before `lengths` (B,), which are positive.

    `packed` is (B, T, 3, H, D / H): queries, keys and values. `by_distance` is (H, 2R + 1): a bias
    for each `query - key` from -R to R, whose ends also serve all greater distances.
    Returns (B, T, D), whose padded positions are finite and otherwise undefined.
    """
    if _fusable(packed, packed.shape[-1]):
        return Attention.apply(packed, by_distance, lengths)
    if _is_traced(packed):
        return handle_torch_function(self_attention, (packed,), packed, by_distance, lengths)
    live = torch.arange(packed.shape[1], device=packed.device) < lengths[:, None]
    mask = torch.where(live[:, None, None], distance_biases(by_distance, packed.shape[1]), -torch.inf)
    queries, keys, values = packed.permute(2, 0, 3, 1, 4)
    return _scaled_dot_product(queries, keys, values, mask.to(packed.dtype))
