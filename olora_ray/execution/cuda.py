"""Tell the faults of a GPU or its driver from those of the work that it was given."""

import re

import torch

from olora_ray.utils.errors import StudyError
from olora_ray.utils.text import first_line

# The texts of `cudaGetErrorString`. A failed assertion or an illegal address is the job's doing.
_OF_THE_HARDWARE = re.compile(
    "CUDA error: (uncorrectable|unknown error|unspecified launch failure|system not yet initialized"
    "|.*busy or unavailable|no CUDA-capable device)"
)


def is_hardware_fault(error: Exception) -> bool:
    return isinstance(error, RuntimeError) and bool(_OF_THE_HARDWARE.search(str(error)))


def check_driver() -> None:
    """Raise `StudyError` if torch cannot use the GPU that Ray has found on this machine."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the latter.
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
        raise StudyError(
            f"torch {torch.__version__}, built with {build}, cannot use the GPU: "
            f"{first_line(error)}.\nCUDA 13 needs NVIDIA's driver 580 or later, and nvidia-smi "
            "shows yours. For an older one, install on every node:\n"
            f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]} "
            "--index-url https://download.pytorch.org/whl/cu126"
        ) from None
