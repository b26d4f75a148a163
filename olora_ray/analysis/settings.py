"""The groups of settings that analysis treats alike, derived from their declarations.

A setting that a component brought is not listed here, because its plug-in need not be loaded to
analyse its runs. `results.plugin_settings` finds those among the stored columns.
"""

import olora_ray.methods  # noqa: F401 (it registers the built-in constraints)
from olora_ray.plugins.registry import CONSTRAINTS
from olora_ray.settings.declarations import BUILT_IN

PER_TASK = [name for name, spec in BUILT_IN.items() if spec.per_task]
"""The settings of a schedule."""
WHOLE_RUN = [
    name
    for name, spec in BUILT_IN.items()
    if not spec.per_task and (spec.scope in ("stage", "run") or spec.decides_rows)
]
"""The settings that have one value for a run, and decide what it learns or which rows it reads."""
DECIDING_ROWS = [name for name, spec in BUILT_IN.items() if spec.decides_rows]
"""The settings that decide which rows a run reads, or how they become tokens."""
OF_CONSTRAINT = [
    name
    for name in PER_TASK
    if name == "constraint" or any(name in c.uses for c in CONSTRAINTS.values() if not c.plugin)
]
"""The per-task settings that choose a constraint and its form. None of them acts at λ1 = 0."""

# The values of `update_norm` are copied from a twin's stages, so nobody sweeps them.
NUMERIC = [n for n in PER_TASK if BUILT_IN[n].kind in (int, float) and n != "update_norm"]
"""The per-task settings that can be swept or drawn along an axis."""

DEFAULT_METHOD = BUILT_IN["method"].default


def stage_column(setting: str) -> str:
    """Return the column of `Results.stages` that holds a per-task setting.

    The stored column `update_norm` is what a stage measured, so that setting needs another name.
    """
    return "target_norm" if setting == "update_norm" else setting


def tied_to(setting: str) -> list[str]:
    """Return the settings that may change with this one in a comparison of it.

    Alpha either follows the rank or stays. In both cases the comparison is about the rank.
    """
    return ["alpha"] if setting == "rank" else []
