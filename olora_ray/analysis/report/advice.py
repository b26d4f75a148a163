"""Choose the arm to use, on validation rows alone, and only as far as the evidence goes.

The simplest arm stands until another clearly beats it. Then the simplest of those that do takes
its place, and is tested in turn. No score decides which arm is tested first, so among equal arms
the chance of calling any one better than another is that of one corrected family: 5%.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from olora_ray.analysis.report.run_settings import settings_of
from olora_ray.analysis.results import Results
from olora_ray.analysis.stats.hardware import hardware
from olora_ray.analysis.stats.intervals import HIGHER, LOWER
from olora_ray.analysis.stats.pairing import arm_pairs
from olora_ray.analysis.tables.arms import judged_together
from olora_ray.methods import METHODS, forms
from olora_ray.settings.declarations import BUILT_IN

_TIE_BREAKS = {
    "extra_help": "needs the least extra help",
    "cost": "trains fastest",
    "constrained": "is the simplest",
    "changes": "changes the fewest settings",
    "variant": "is the plan's own starting point",
    "runs": "has run on the most seeds",
    "place": "is as simple, and listed first",
}
"""What makes an arm simpler than another, in sequence, and how a sentence gives that reason."""
_SLOWER = 1.25
"""Training times count as equal within this factor, since they vary from run to run."""


@dataclass(frozen=True, eq=False)
class Advice:
    """The arm to use, and the evidence for it."""

    arm: str | None = None
    """None where nothing can be advised."""
    evidence: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each other `arm` minus the advised one, in average validation accuracy. `is_beaten` says
    whether validation shows that it is the worse. If not, the two are level."""
    reason: str = ""
    """Why it is preferred to the arms that are level with it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The arms that are no candidates although they did not fail, each with the cause."""

    def rivals(self, *, beaten: bool) -> list[str]:
        """List the arms that the advised one clearly beats, or those that are level with it."""
        if self.evidence.empty:
            return []
        return list(self.evidence.arm[self.evidence.is_beaten == beaten])


def advise(results: Results, runs: pd.DataFrame, arms: list[str]) -> Advice:
    """Choose among `arms`. `runs` has their rows of `Results.runs`, each with its `arm`."""
    scored = results.metrics.merge(runs[["run_id", "arm"]])
    scored = scored[scored.whole & (scored.split == "validation")]
    scored = scored.assign(label=scored.arm).dropna(subset="average_accuracy")
    left_out = _left_out(scored)
    unfit = {*left_out, *runs.arm[runs.status == "failed"]}
    candidates = [arm for arm in arms if arm in set(scored.arm) - unfit]
    if len(candidates) < 2:
        is_last = len(candidates) == 1 and scored.seed.nunique() > 1 and len(arms) > 1
        return Advice(candidates[0] if is_last else None, left_out=left_out)

    scored = scored[scored.arm.isin(candidates)]
    contenders = simplicity(results, scored, candidates)
    ranked, dropped = contenders, list[str]()
    while True:
        arm = contenders.index[0]
        pairs = arm_pairs(results, scored[scored.arm != arm], scored[scored.arm == arm])
        rows = judged_together(results, pairs[pairs.metric == "average_accuracy"])
        better = rows.label[(rows.verdict == HIGHER) & ~rows.label.isin(dropped)]
        if better.empty:
            break
        dropped.append(arm)
        contenders = ranked[ranked.index.isin(better)]
    if rows.covers.isna().all():
        return Advice(left_out=left_out)
    rows = rows.assign(arm=rows.label, is_beaten=(rows.verdict == LOWER) | rows.label.isin(dropped))
    rows = rows.sort_values("arm", key=lambda names: names.map(arms.index), ignore_index=True)
    tied = contenders[contenders.index.isin([arm, *rows.arm[~rows.is_beaten]])]
    return Advice(arm, rows, _reason(tied), left_out)


def simplicity(results: Results, runs: pd.DataFrame, arms: list[str]) -> pd.DataFrame:
    """Rank arms by `_TIE_BREAKS`, the simplest first. No score has a say."""
    last = runs.drop_duplicates("arm", keep="last").set_index("arm").loc[arms]
    settings = settings_of(results.runs[results.runs.run_id.isin(last.run_id)])
    shared = set.intersection(*(set(map(repr, own.items())) for own in settings.values()))
    changes = {
        run_id: sum(repr(item) not in shared and not _is_plain(*item) for item in own.items())
        for run_id, own in settings.items()
    }
    ranks = pd.DataFrame(
        {
            "extra_help": last.caveat.fillna("") != "",
            "cost": _cost_classes(results, runs),
            "constrained": ~last.form.isin(["", forms.UNCONSTRAINED]),
            "changes": last.run_id.map(changes),
            "variant": last.twin_id.notna(),
            "runs": -runs.groupby("arm").run_id.nunique(),
            "place": pd.Series(range(len(arms)), arms),
        },
        arms,
    )
    return ranks.sort_values(list(_TIE_BREAKS))


def _is_plain(name: str, value: object) -> bool:
    """Tell whether a setting is at its default, or switches a penalty off. Alpha follows rank."""
    if name in ("lambda1", "alpha"):
        return name == "alpha" or value == 0
    return name in BUILT_IN and value == BUILT_IN[name].default


def _cost_classes(results: Results, runs: pd.DataFrame) -> "pd.Series[int] | int":
    """Class arms by their seconds of training. They are all alike unless on one known hardware."""
    kinds = hardware(results).loc[runs.run_id.unique()]
    stages = results.stages.merge(runs[["run_id", "arm"]].drop_duplicates())
    seconds = stages.groupby(["arm", "run_id"]).train_seconds.sum().groupby("arm").median()
    if kinds.processor.nunique(dropna=False) > 1 or stages.processor.isna().any():
        return 0
    if not seconds.min() > 0:
        return 0
    return (seconds / seconds.min()).map(lambda ratio: int(math.log(ratio, _SLOWER)))


def copies_norms(run: Any) -> bool:
    """Tell whether a row of `Results.runs` is a control that cannot run without its twin."""
    return run.update_norm is not None and bool(pd.notna(run.update_norm).any())


def _left_out(scored: pd.DataFrame) -> dict[str, str]:
    causes = {}
    for run in scored.itertuples():
        if copies_norms(run):
            causes[run.arm] = "is a control that copies another run's norms"
        elif run.method in METHODS and METHODS[run.method].all_at_once:
            causes[run.arm] = "sees all tasks at once"
    return causes


def _reason(tied: pd.DataFrame) -> str:
    """Say why the first of some arms of `simplicity` comes before the second, if there is one."""
    if len(tied) < 2:
        return "is the simplest that is shown to be better"
    return _TIE_BREAKS[tied.iloc[0].ne(tied.iloc[1]).idxmax()]
