"""A constraint. Use: `--plugin examples/output_change.py --set constraint=output_change`."""

from olora_ray import api


@api.constraint("output_change", looks_back=True, statistics=True, weight=1.0)
def output_change(old, stage):
    """The mean square of ΔW·x over the old tasks' inputs x: trace(ΔW·C·ΔWᵀ)."""
    inputs = old.inputs  # C of each projection

    def penalty(new):
        b = new.b * new.scale  # (projections, out, rank)
        return (inputs.of(new.a) * (b.mT @ b)).sum()

    return penalty
