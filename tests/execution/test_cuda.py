import pytest
import torch

from olora_ray.execution.cuda import is_hardware_fault


@pytest.mark.parametrize(
    ("text", "is_of_the_gpu"),
    [
        ("CUDA error: uncorrectable ECC error encountered", True),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", True),
        ("CUDA error: unspecified launch failure", True),
        ("CUDA error: device-side assert triggered", False),
        ("CUDA error: an illegal memory access was encountered", False),
        ("CUDA out of memory. Tried to allocate 2.00 GiB", False),
    ],
)
def test_only_a_fault_of_the_hardware_is_blamed_on_the_node(text, is_of_the_gpu):
    assert is_hardware_fault(torch.AcceleratorError(text)) == is_of_the_gpu
