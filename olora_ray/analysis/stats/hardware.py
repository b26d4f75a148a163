"""What each run was trained on. Rounding differs with it, and alone moves a task by points."""

from collections.abc import Iterable, Sequence

import pandas as pd

from olora_ray.analysis.results import Results, cached


@cached
def hardware(results: Results) -> pd.DataFrame:
    """Return each run's `device`, `precision` and `processor`, by run id. Unknown is missing."""
    known = results.stages[["run_id", "processor"]].dropna().drop_duplicates()
    processors = known.sort_values("processor").groupby("run_id").processor.agg(" and ".join)
    return results.runs.set_index("run_id")[["device", "precision"]].assign(processor=processors)


def is_mixed(results: Results, groups: Iterable[Sequence[str]]) -> list[bool]:
    """Tell for each group of run ids whether its runs are known to differ in their hardware."""
    kinds = [column.dropna().to_dict() for _, column in hardware(results).items()]
    return [
        any(len({kind[run] for run in runs if run in kind}) > 1 for kind in kinds)
        for runs in groups
    ]


def same_hardware_first(pairs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Keep one pair for each value of `keys`: the latest from the same hardware, or the latest."""
    ranked = pairs.sort_values("mixed_hardware", ascending=False, kind="stable")
    return ranked.drop_duplicates(keys, keep="last").sort_index()
