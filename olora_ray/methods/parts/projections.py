"""Keep a new adapter's A out of the directions in which the old tasks' inputs lie.

With P the projection away from them, an old input x inside their span has A·P·x = 0, so the
layer answers it as before (GPM, arXiv 2103.09762; Adam-NSCL, arXiv 2103.07113).
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from olora_ray.domain.ids import seed_of
from olora_ray.domain.stage import Stage
from olora_ray.methods.parts.moments import Moment


def without(rows: Tensor, directions: Tensor) -> Tensor:
    """Return rows · P, in fp32 even under autocast. `directions` are orthonormal rows."""
    with torch.autocast(rows.device.type, enabled=False):
        return rows - (rows @ directions.T) @ directions


class ProjectedFactor(nn.Module):
    """The factor A = A′·P, where A′ is trained and P is fixed.

    Projecting the gradient would not do: Adam scales each entry of a step on its own, and so
    leaves the subspace.
    """

    def __init__(self, start: nn.Parameter, protected: Tensor) -> None:
        super().__init__()
        self.weight, self._protected = start, protected

    def factor(self) -> Tensor:
        return without(self.weight, self._protected)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.factor())


class FixedFactor(nn.Module):
    """A factor A that is not trained. It is a plain tensor, since ZeRO-3 shards parameters."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def factor(self) -> Tensor:
        return self.weight

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight)


def protected_directions(inputs: Moment, stage: Stage, name: str) -> Tensor:
    """Return the directions that the layer `name` must leave alone: (directions, width)."""
    directions = inputs.holding(stage.settings.energy)
    if stage.settings.projection != "random":
        return directions
    # Every task gets the same draws, so that this subspace grows as the real one does.
    draws = np.random.default_rng(seed_of(stage.seed, "random projection", name))
    noise = torch.from_numpy(draws.standard_normal(directions.shape)).to(directions)
    basis: Tensor = torch.linalg.qr(noise.T).Q.T
    return basis


def inflora_factor(new_inputs: Moment, protected: Tensor, rank: int) -> Tensor:
    """Return InfLoRA's A (Liang and Li, arXiv 2404.00228).

    Its rows are the new task's main directions outside the old tasks': the leading left singular
    vectors of P·C_new, divided by √3.
    """
    outside = without(new_inputs.dense(), protected)  # C·P, the transpose of P·C
    vectors = Moment.leading(outside.T @ outside, rank).vectors
    # An eigenvector's sign is arbitrary, and could differ between devices.
    signs = vectors.take_along_dim(vectors.abs().argmax(dim=1, keepdim=True), dim=1).sign()
    # If fewer than `rank` directions are free, the rest are protected ones, so project again.
    rows = without(vectors * signs, protected) / 3**0.5
    return nn.functional.pad(rows, (0, 0, 0, rank - len(rows)))
