"""What λ1 multiplies. A new constraint is one decorated function here.

A constraint is built once per stage for each group of same-shaped projections, from the earlier
adapters (None on the first task), and returns the penalty as a function of the new adapter.

Checking a flag imports this file, so torch is imported only inside functions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from olora_ray.domain.ids import seed_of
from olora_ray.domain.stage import Stage
from olora_ray.plugins.registry import constraint
from olora_ray.settings.declarations import Norm

if TYPE_CHECKING:
    from torch import Tensor

    from olora_ray.methods.parts.adapters import Earlier, Factors
    from olora_ray.methods.parts.moments import Moment

Penalty: TypeAlias = "Callable[[Factors], Tensor]"


@constraint("olora", uses=("penalty", "factor"), looks_back=True)
def olora(old: Earlier | None, stage: Stage) -> Penalty:
    """O-LoRA (Wang et al., 2023, arXiv 2310.14152): overlap with the earlier adapters."""
    return _nothing if old is None else _away_from(old.directions(stage.settings.factor), stage)


@constraint("kfac", statistics=True, weight=100.0, looks_back=True)
def kfac(old: Earlier | None, stage: Stage) -> Penalty:
    """K-FAC: how far the update moves the old predictions, to second order, in nats a row."""
    return _nothing if old is None else lambda new: kfac_term(new, old.inputs, old.gradients)


@constraint("nlora", weight=1e-4)
def nlora(old: Earlier | None, stage: Stage) -> Penalty:
    """N-LoRA: ‖ΔW_new‖₁, so that tasks change different entries."""
    return lambda new: new.update().abs().sum()


@constraint("ella", weight=100.0, looks_back=True)
def ella(old: Earlier | None, stage: Stage) -> Penalty:
    """ELLA: ‖ΔW_new ⊙ Σ ΔW_old‖², so that entries which earlier tasks changed are left alone."""
    if old is None:
        return _nothing
    past = old.update()
    return lambda new: (new.update() * past).square().sum()


@constraint("clora", weight=0.5, uses=("subspace_rank",))
def clora(old: Earlier | None, stage: Stage) -> Penalty:
    """CLoRA: ‖A·P_A‖² + ‖Bᵀ·P_B‖², with random orthonormal P that are fixed for the whole run."""
    import torch

    subspaces: list[Tensor] = []

    def penalty(new: Factors) -> Tensor:
        sides = [new.directions("A"), new.directions("B")]
        for side in sides[len(subspaces) :]:
            count, _, width = side.shape
            shape = count, width, min(stage.settings.subspace_rank, width)
            noise = _normal(shape, seed_of(stage.seed, "clora", len(subspaces))).to(side)
            subspaces.append(torch.linalg.qr(noise).Q.mT)
        a, b = (overlap_penalty(p, x, "squared") for p, x in zip(subspaces, sides, strict=True))
        return a + b

    return penalty


@constraint("random", uses=("penalty", "factor"), looks_back=True)
def random_subspace(old: Earlier | None, stage: Stage) -> Penalty:
    """A control: O-LoRA against random directions, each as long as the one that it replaces."""
    if old is None:
        return _nothing
    real = old.directions(stage.settings.factor)
    noise = _normal(real.shape, stage.seed_for("random subspace")).to(real)
    lengths = real.norm(dim=-1, keepdim=True) / noise.norm(dim=-1, keepdim=True)
    return _away_from(noise * lengths, stage)


def kfac_term(new: Factors, inputs: Moment, gradients: Moment) -> Tensor:
    """½ Σ trace(ΔW·C·ΔWᵀ·G) = ½ Σ trace((A·C·Aᵀ) · (s²·Bᵀ·G·B)), of rank × rank products.

    C ⊗ G is the Kronecker-factored Fisher of a projection (Martens and Grosse, arXiv 1503.05671),
    as Ritter et al. (arXiv 1805.07810) use it against forgetting.
    """
    return (inputs.of(new.a) * gradients.of((new.b * new.scale).mT)).sum() / 2


def overlap_penalty(old: Tensor, new: Tensor, norm: Norm) -> Tensor:
    """Return the size of old · newᵀ, which is 0 if each new direction is orthogonal to the old.

    Args:
        old: (projections, old_rank, width), or one (old_rank, width) for all projections.
        new: (projections, rank, width).
        norm: the sum of absolute entries, or of squared ones.
    """
    products = new @ old.mT
    return products.square().sum() if norm == "squared" else products.abs().sum()


def _away_from(directions: Tensor, stage: Stage) -> Penalty:
    factor, norm = stage.settings.factor, stage.settings.penalty
    return lambda new: overlap_penalty(directions, new.directions(factor), norm)


def _nothing(new: Factors) -> Tensor:
    return new.a.new_zeros(())


def _normal(shape: tuple[int, ...], seed: int) -> Tensor:
    import torch

    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
