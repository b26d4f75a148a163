"""Losses of each target token: (rows, target length), with 0 on padding."""

from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from olora_ray.backbone.batch import IGNORED


def token_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of each target token."""
    flat = logits.flatten(end_dim=1)
    return cross_entropy(flat, targets.flatten(), ignore_index=IGNORED, reduction="none").view_as(
        targets
    )


def divergences(teacher: Tensor, student: Tensor, targets: Tensor) -> Tensor:
    """Return KL(teacher ‖ student) at each target token, given the logits of both."""
    terms = kl_div(
        student.log_softmax(dim=-1), teacher.log_softmax(dim=-1), reduction="none", log_target=True
    )
    return terms.sum(dim=-1) * (targets != IGNORED)
