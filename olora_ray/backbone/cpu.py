"""What this machine's CPU is good at."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch


def cpu_capabilities() -> Mapping[str, Any]:
    """Return what torch knows of the CPU. The oldest releases that we admit say nothing."""
    return getattr(torch.cpu, "get_capabilities", dict)()


@cache
def prefers_onednn() -> bool:
    """Tell whether oneDNN multiplies faster in fp32 than MKL, which torch uses.

    On AMD's CPUs with AVX-512, MKL runs at less than half of oneDNN's rate.
    """
    cpu = cpu_capabilities()
    is_amd = cpu.get("cpu_name", "").startswith("AMD")
    return bool(is_amd and cpu.get("avx512_f") and hasattr(torch.ops.mkldnn, "_linear_pointwise"))
