"""Find the token budget that fits, by running out of memory and trying again."""

from collections.abc import Callable
from typing import TypeVar

import torch

from olora_ray.backbone.batch import Rows
from olora_ray.engine.batching import TokenBudget, micro_batches

T = TypeVar("T")


def within_memory(
    work: Callable[[list[Rows]], T], rows: Rows, lengths: Rows, budget: TokenBudget
) -> T:
    """Call `work` on `rows` in micro-batches, halving the budget until it succeeds."""
    while True:
        batches = micro_batches(rows, lengths, budget)
        try:
            return work(batches)
        except RuntimeError as error:
            if not is_out_of_memory(error) or not budget.halve(batches, lengths):
                raise
        # The failed attempt's tensors are freed only once the `except` block has ended.
        torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Recognise running out of memory, as the CPU's allocator, cuBLAS or CUDA reports it."""
    signs = "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDA error: out of memory"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
