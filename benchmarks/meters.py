"""Clocks, memory gauges and counts of work. Memory on a CPU is read from Linux's /proc."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import peft
import torch
import transformers

from benchmarks.workload import DEVICE
from olora_ray.backbone.products import linear
from olora_ray.domain.examples import Examples
from olora_ray.settings.declarations import Precision

T = TypeVar("T")


def now() -> float:
    """Read the clock, once the GPU has finished its work."""
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(work: Callable[..., T], *args: Any) -> tuple[float, T]:
    """Call `work(*args)`, and return its seconds and its result."""
    start = now()
    result = work(*args)
    return now() - start, result


def spread(values: Sequence[float], digits: int = 2) -> str:
    """Format the median and the range."""
    middle, low, high = (f"{f(values):.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def mebibytes(which: Literal["peak", "now"]) -> float:
    """Read this process's memory: what is resident on a CPU, or allocated on a GPU."""
    if DEVICE.type == "cuda":
        gauge = torch.cuda.max_memory_allocated if which == "peak" else torch.cuda.memory_allocated
        return gauge() / 2**20
    # Not getrusage, whose peak a child inherits from its parent.
    field = "VmHWM" if which == "peak" else "VmRSS"
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**10


def give_back_memory() -> None:
    """Return to the system what this process has freed but glibc still holds."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def product_rate(precision: Precision) -> float:
    """Measure the operations a second of the fastest of a few large matrix products."""
    size = 8192 if DEVICE.type == "cuda" else 1024
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    a, b = torch.randn(2, size, size, device=DEVICE, dtype=dtype)
    return 2 * size**3 / min(timed(linear, a, b)[0] for _ in range(4))


def operations(config: Any, examples: Examples, training: bool) -> float:
    """Count the matrix operations of stock T5 on these rows, without padding or adapters.

    Frozen weights need no gradient, so training doubles their products and triples attention's.
    """
    width, inner = config.d_model, config.num_heads * config.d_kv
    projection = width * inner
    feed_forward = (3 if config.is_gated_act else 2) * width * config.d_ff
    weights = attention = 0
    for s, t in zip(map(len, examples.sources), map(len, examples.targets), strict=True):
        weights += config.num_layers * s * (4 * projection + feed_forward)
        weights += config.num_decoder_layers * ((2 * s + 6 * t) * projection + t * feed_forward)
        weights += t * width * config.vocab_size
        attention += (
            2 * inner * (config.num_layers * s**2 + config.num_decoder_layers * t * (s + t))
        )
    return 2.0 * (2 * weights + 3 * attention if training else weights + attention)


def hardware() -> str:
    if DEVICE.type == "cuda":
        name = torch.cuda.get_device_name()
    else:
        found = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = f"{found[0] if found else platform.machine()}, {torch.get_num_threads()} threads"
    versions = (
        f"{library.__name__} {library.__version__}" for library in (torch, transformers, peft)
    )
    return f"{name}; {', '.join(versions)}"
