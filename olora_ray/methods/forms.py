"""What the constraint of a run is called, and whether it keeps statistics of the old tasks.

These take a run's per-task lists by setting: its `Settings`, or its row of the `runs` table.
"""

from collections.abc import Mapping
from typing import Any

from olora_ray.plugins.registry import CONSTRAINTS

OLORA = {
    "constraint": "olora",
    "penalty": "l1",
    "factor": "A",
    "projection": "none",
    "update_norm": None,
}
"""The form that the published λ values belong to."""
UNCONSTRAINED = "none"


def name_of(run: Mapping[str, Any]) -> str:
    """Such as "olora", "olora, squared", "kfac + nullspace" or "none"."""
    names = []
    columns = (run[name] for name in ("lambda1", "constraint", "penalty", "factor"))
    for weight, name, norm, factor in zip(*columns, strict=True):
        has_forms = name in CONSTRAINTS and "penalty" in CONSTRAINTS[name].uses
        details = ", squared" * (norm == "squared") + ", on B" * (factor == "B")
        names += [name + details * has_forms] if weight else []
    # `random` is also the name of a constraint.
    names += [p + " projection" * (p == "random") for p in run["projection"] if p != "none"]
    return " + ".join(dict.fromkeys(names)) or UNCONSTRAINED


def keeps_statistics(run: Mapping[str, Any]) -> bool:
    pairs = zip(run["lambda1"], run["constraint"], strict=True)
    penalises = any(w and name in CONSTRAINTS and CONSTRAINTS[name].statistics for w, name in pairs)
    return penalises or any(projection != "none" for projection in run["projection"])


def caveat(of_method: str, keeps_statistics: bool) -> str:
    return ", ".join(filter(None, [of_method, "keeps statistics of old tasks" * keeps_statistics]))
