"""Leave torch's random generators and GPU flags as they were, for a caller such as a notebook."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch


def seed_generators(device: torch.device, seed: int) -> None:
    """Seed the generators of the CPU and of `device`. `torch.manual_seed` would seed every GPU."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def restoring_generators(device: torch.device) -> AbstractContextManager[None]:
    """Restore the generators of the CPU and of `device` when the block ends."""
    block: AbstractContextManager[None] = torch.random.fork_rng(
        devices=[device] if device.type == "cuda" else []
    )
    return block


@contextmanager
def restoring_gpu_flags() -> Iterator[None]:
    """Restore the two flags that loading a model on a GPU sets: TF32, and cuDNN's attention.

    The model needs them for as long as it is used, so load and use it inside one block.
    """
    cuda = torch.backends.cuda
    precision, cudnn_attention = cuda.matmul.fp32_precision, cuda.cudnn_sdp_enabled()
    try:
        yield
    finally:
        cuda.enable_cudnn_sdp(cudnn_attention)
        if cuda.matmul.fp32_precision != precision:
            # Torch has an older and a newer switch for TF32, and raises if they disagree.
            cuda.matmul.allow_tf32 = precision == "tf32"
            cuda.matmul.fp32_precision = precision
