"""What the constraint of a run is called, and whether it keeps statistics of the old tasks.

The functions take a mapping from each per-task setting to its values: a run's `Settings`, or its
row of the `runs` table.
"""

from collections.abc import Mapping
from typing import Any

from olora_ray.plugins.registry import CONSTRAINTS

DEFAULT = "olora"
"""The name of O-LoRA's own constraint, which a report need not mention."""
OLORA = {
    "constraint": DEFAULT,
    "penalty": "l1",
    "factor": "A",
    "projection": "none",
    "update_norm": None,
}
"""The settings of O-LoRA as it was published. The published λ values suit only these."""
UNCONSTRAINED = "none"
NAMED_BY = ("lambda1", "constraint", "penalty", "factor", "projection")
"""The settings that `name_of` reads."""


def name_of(run: Mapping[str, Any]) -> str:
    """Name the constraints and projections that act in a run.

    Examples are "olora", "olora, squared", "kfac + nullspace" and "none". A constraint with
    λ1 = 0 does not act, so a projection alone is named just "nullspace".
    """
    tasks = zip(run["lambda1"], run["constraint"], run["penalty"], run["factor"], strict=True)
    constraints = [_constraint_name(*form) for weight, *form in tasks if weight]
    # `random` is also the name of a constraint.
    projections = [
        "random projection" if name == "random" else name
        for name in run["projection"]
        if name != "none"
    ]
    return " + ".join(dict.fromkeys([*constraints, *projections])) or UNCONSTRAINED


def _constraint_name(constraint: str, penalty: str, factor: str) -> str:
    parts = [constraint]
    if constraint in CONSTRAINTS and "penalty" in CONSTRAINTS[constraint].uses:
        if penalty == "squared":
            parts.append("squared")
        if factor == "B":
            parts.append("on B")
    return ", ".join(parts)


def keeps_statistics(run: Mapping[str, Any]) -> bool:
    """Tell whether any constraint or projection that acts in a run needs statistics."""
    acting = [name for w, name in zip(run["lambda1"], run["constraint"], strict=True) if w]
    if any(name in CONSTRAINTS and CONSTRAINTS[name].statistics for name in acting):
        return True
    return any(projection != "none" for projection in run["projection"])


def caveat(of_method: str, keeps_statistics: bool) -> str:
    """Say what a run is given that others are not: its method's caveat, and any statistics."""
    parts = [of_method] if of_method else []
    if keeps_statistics:
        parts.append("keeps statistics of old tasks")
    return ", ".join(parts)
