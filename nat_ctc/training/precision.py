"""Mixed precision, where the hardware gains from it."""

from functools import cache

import torch


@cache
def bf16_is_fast(device: torch.device) -> bool:
    """Whether `device` multiplies bfloat16 natively. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def autocast(precision: str, device: torch.device) -> torch.autocast:
    """The context for a forward pass at `precision`: "auto", "bf16" or "fp32"."""
    enabled = precision == "bf16" or (precision == "auto" and bf16_is_fast(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)
