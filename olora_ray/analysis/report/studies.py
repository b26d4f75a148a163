"""A study as the report tells it: its arms, the arm that they are compared with, and what to use.

Sentences, tables and figures all take their arms from here, so they cannot disagree on a winner.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import pandas as pd

from olora_ray.analysis.frames import preferred
from olora_ray.analysis.report.advice import Advice, advise, simplicity
from olora_ray.analysis.report.naming import NO_CONSTRAINT, arm_names
from olora_ray.analysis.report.selection import best_trials
from olora_ray.analysis.report.wording import METRIC_NAMES
from olora_ray.analysis.results import Results
from olora_ray.analysis.stats.intervals import HIGHER, LOWER, SAME
from olora_ray.analysis.stats.pairing import arm_pairs
from olora_ray.analysis.tables.arms import judged_together
from olora_ray.analysis.tables.contrasts import ALL_ORDERS, comparisons, pairs_of, trends
from olora_ray.analysis.tables.names import by_value
from olora_ray.analysis.tables.sweeps import TRAINED
from olora_ray.domain.labels import REPLACED, TRANSFERRED, Label

MOST_IN_OPENING, MOST_TRIALS = 6, 12
"""The most arms in the table of the opening, and in a table of trials."""
_FEWEST_ROWS = 10
_RIVALS = [Label.WINNER, Label.UNCONSTRAINED, Label.BEST_CONSTANT, Label.BEST_OLORA_CONSTANT]
"""The sequence of a search's arms. The published schedule and any others follow."""
_CONTRAST = ["arm", "metric", "split", "difference", "low", "high", "verdict", "covers", "seeds"]


def negated(rows: pd.DataFrame) -> pd.DataFrame:
    """Turn some differences round, with their intervals and verdicts if they have any."""
    turned = rows.assign(difference=-rows.difference)
    if "verdict" not in rows:
        return turned
    verdict = rows.verdict.replace({HIGHER: LOWER, LOWER: HIGHER})
    return turned.assign(low=-rows.high, high=-rows.low, verdict=verdict)


@dataclass(frozen=True, eq=False)
class ReportedStudy:
    """Arms that stand side by side, with nothing to compare them by. Imported logs are such."""

    name: str
    all_results: Results
    run_ids: "pd.Series[str]"

    kind: ClassVar[str] = "imported logs"

    @cached_property
    def results(self) -> Results:
        """The study's own runs."""
        return self.all_results.only(self.all_results.runs.run_id.isin(self.run_ids))

    @cached_property
    def names(self) -> pd.DataFrame:
        """The `naming.Name` of each of the study's runs, by run id."""
        return arm_names(self.results)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The arms' rows of `Results.runs`, each with its `arm`, in the sequence of the arms."""
        return self._contenders(self.results.runs.join(self.names, on="run_id"))

    @cached_property
    def arms(self) -> list[str]:
        return list(self.runs.arm.unique())

    def mention(self, arm: str) -> str:
        """Name an arm as a sentence does."""
        return str(self.runs.mention[self.runs.arm == arm].iloc[0])

    @cached_property
    def _measured(self) -> pd.DataFrame:
        rows = self.runs[["run_id", "arm"]].merge(self.results.metrics)
        rows = rows[rows.status == "complete"]
        return rows.drop_duplicates(["arm", "task_order", "seed", "split"], keep="last")

    @cached_property
    def split(self) -> str:
        """The split that the arms are shown on: test, unless it has no rows or only a token few."""
        scores = self.results.scores
        scores = scores[scores.run_id.isin(self._measured.run_id)]
        rows = scores.groupby("split").examples.max()
        is_token = (
            rows.get("test", 0) < _FEWEST_ROWS and rows.get("validation", 0) >= 5 * _FEWEST_ROWS
        )
        return "test" if "test" in rows and not is_token else "validation"

    @cached_property
    def forgetting_from(self) -> str:
        """The run metric that is shown as forgetting. Backward transfer is shown negated."""
        rows = self._measured[self._measured.split == self.split]
        is_rough = rows.forgetting.isna() | (rows.matrix == "sampled")
        is_lacking = (is_rough & rows.backward_transfer.notna()).any()
        return "backward_transfer" if is_lacking else "forgetting"

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The arms' rows of `Results.metrics` on `split`, with forgetting as it is shown."""
        rows = self._measured[self._measured.split == self.split]
        if self.forgetting_from == "forgetting":
            return rows
        return rows.assign(forgetting=-rows.backward_transfer)

    @cached_property
    def reference(self) -> str | None:
        """The arm that the others are compared with."""
        return None

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Each `arm` minus the reference, in the three metrics and over all orders."""
        if self.reference is None:
            return pd.DataFrame(columns=[*_CONTRAST, "mixed_hardware"])
        rows = self._as_shown(self._contrasts())
        return rows.sort_values("arm", key=lambda arms: arms.map(self.arms.index), kind="stable")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The single differences behind `contrasts`."""
        return self._as_shown(self._pairs())

    @cached_property
    def trends(self) -> pd.DataFrame:
        """The trend of each `sweep` among the arms, as `contrasts` has the differences."""
        rows = trends(self.results)
        return self._as_shown(rows[preferred(rows.task_order == ALL_ORDERS, [rows.sweep])])

    @cached_property
    def advice(self) -> Advice:
        return Advice()

    @cached_property
    def featured(self) -> list[str]:
        """The arms that the answer speaks of and the figures follow, the leading one first."""
        return self.arms

    @cached_property
    def opening_arms(self) -> list[str]:
        """As many arms as the opening has room for, with the featured ones among them."""
        wanted = list(dict.fromkeys([*self.featured[:2], *self.arms]))[:MOST_IN_OPENING]
        return [arm for arm in self.arms if arm in wanted]

    def is_same_as_reference(self, arm: str) -> bool:
        """Tell whether an arm consists of the very stages that the reference does."""
        verdicts = self.contrasts.verdict[self.contrasts.arm == arm]
        return len(verdicts) > 0 and bool((verdicts == SAME).all())

    def _contenders(self, runs: pd.DataFrame) -> pd.DataFrame:
        return runs

    def _pairs(self) -> pd.DataFrame:
        """Return the differences of each `arm` from the reference, in every metric and split."""
        rows = self.runs[["run_id", "arm"]].merge(self.results.metrics)
        rows = rows[rows.whole & (rows.split == self.split)].assign(label=rows.arm)
        is_reference = rows.arm == self.reference
        pairs = arm_pairs(self.results, rows[~is_reference], rows[is_reference])
        return pairs.assign(arm=pairs.label)

    def _contrasts(self) -> pd.DataFrame:
        pairs = self._pairs()
        shown = pairs.metric.isin(["average_accuracy", "learning_accuracy", self.forgetting_from])
        rows = judged_together(self.results, pairs[shown])
        return rows.assign(arm=rows.label)

    def _as_shown(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Keep the differences on `split` in the three metrics, with forgetting as it is shown."""
        rows = rows[rows.split == self.split]
        if self.forgetting_from != "forgetting":
            fallen = negated(rows[rows.metric == self.forgetting_from]).assign(metric="forgetting")
            rows = pd.concat([rows[rows.metric != "forgetting"], fallen])
        return rows[rows.metric.isin(list(METRIC_NAMES))]


class Variants(ReportedStudy):
    """Arms that the user set side by side, among which validation may choose."""

    @cached_property
    def advice(self) -> Advice:
        return advise(self.results, self.runs, self.arms)

    @cached_property
    def featured(self) -> list[str]:
        """The advised arm and the reference, or the reference and the best other on validation."""
        whole = self._measured[self._measured.whole]
        others = [arm for arm in self.arms if arm != self.reference and arm in set(whole.arm)]
        others = [arm for arm in others if not self.is_same_as_reference(arm)] or others
        fit = [arm for arm in others if arm not in self.advice.left_out] or others
        means = self.validation_means
        leader = max(fit[::-1], key=lambda arm: means.get(arm, -1.0), default=None)
        arms = [self.advice.arm or leader, self.reference, leader]
        return [arm for arm in dict.fromkeys(arms) if arm is not None][:2]

    @cached_property
    def validation_means(self) -> "pd.Series[float]":
        """Each arm's average accuracy on validation."""
        rows = self._measured[self._measured.split == "validation"]
        return rows.groupby("arm").average_accuracy.mean().dropna()


class Trained(Variants):
    """The runs of `train` on the same orders. They are compared with the simplest of them."""

    kind = TRAINED

    @cached_property
    def reference(self) -> str | None:
        whole = self.scored[self.scored.whole]
        arms = list(whole.arm.unique())
        return str(simplicity(self.results, whole, arms).index[0]) if len(arms) > 1 else None


class _Designed(ReportedStudy):
    """A study whose contrasts are the rows of `comparisons`."""

    def _pairs(self) -> pd.DataFrame:
        pairs = pairs_of(self.results)
        return self._from_reference(pairs[pairs.task_order != ALL_ORDERS])

    def _contrasts(self) -> pd.DataFrame:
        rows = self._from_reference(comparisons(self.results))
        return rows[preferred(rows.task_order == ALL_ORDERS, [rows.arm, rows.split, rows.metric])]

    def _from_reference(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Keep the differences that the reference is a side of, each as `arm` minus reference."""
        arms = dict(zip(self.runs.label, self.runs.arm, strict=True))
        rows = rows[rows.role.isin(self.runs.role)]
        first, second = rows.label.map(arms), rows.against.map(arms)
        ahead = rows.assign(arm=first)[second == self.reference]
        behind = negated(rows.assign(arm=second)[first == self.reference])
        return pd.concat([ahead, behind]).dropna(subset="arm")

    def _arm_labelled(self, label: str) -> str | None:
        return next(iter(self.scored.arm[self.scored.label == label]), None)


class Ablation(_Designed, Variants):
    """A plan's variants, each against the base run."""

    kind = "an ablation"

    @cached_property
    def reference(self) -> str | None:
        return self._arm_labelled(Label.BASE)

    def _contenders(self, runs: pd.DataFrame) -> pd.DataFrame:
        labels = runs.label.where(runs.label != Label.BASE, "")
        return runs.loc[by_value(labels).sort_values(kind="stable").index]


class Trials(ReportedStudy):
    """The trials of a search that went through a whole order, on validation, the best first."""

    kind = "a search"

    @cached_property
    def winners(self) -> pd.DataFrame:
        """The trial that won on each order, or that leads there."""
        scored = self.results.metrics
        return self.runs[self.runs.run_id.isin(scored.run_id[best_trials(scored)])]

    @cached_property
    def advice(self) -> Advice:
        return Advice(self.winners.arm.iloc[0]) if self.winners.won.any() else Advice()

    @cached_property
    def featured(self) -> list[str]:
        """The winner, beside no constraint or else the published schedule."""
        free = [arm for arm in self.arms if arm.startswith(NO_CONSTRAINT)]
        published = self.runs.arm[self.runs.role == "baseline"]
        return list(dict.fromkeys([*self.arms[:1], *free, *published, *self.arms[1:2]]))[:2]

    def _contenders(self, runs: pd.DataFrame) -> pd.DataFrame:
        scored = self.results.metrics
        accuracy = scored[scored.split == "validation"].set_index("run_id").average_accuracy
        runs = runs[runs.searched & runs.whole]
        is_best = runs.arm.isin(runs.arm[runs.run_id.isin(scored.run_id[best_trials(scored)])])
        mean = runs.run_id.map(accuracy).astype(float).groupby(runs.arm).transform("mean")
        places = pd.DataFrame({"is_best": is_best, "mean": mean, "arm": runs.arm})
        return runs.loc[places.sort_values(list(places), ascending=False, kind="stable").index]


class Search(_Designed):
    """A search whose winner was confirmed on test, beside its rivals."""

    kind = "a search"

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.name, self.results, self.run_ids)

    @cached_property
    def names(self) -> pd.DataFrame:
        return self.trials.names

    @cached_property
    def reference(self) -> str | None:
        return self._arm_labelled(Label.WINNER)

    @cached_property
    def advice(self) -> Advice:
        return Advice(self.reference)

    @cached_property
    def featured(self) -> list[str]:
        """The winner, and its first rival that is another schedule."""
        rivals = [arm for arm in self.contrasts.arm if not self.is_same_as_reference(arm)]
        return [self.arms[0], *rivals[:1]]

    def _contenders(self, runs: pd.DataFrame) -> pd.DataFrame:
        runs = runs[_is_contender(runs)]
        places = runs.label.map({label: n for n, label in enumerate(_RIVALS)})
        return runs.loc[places.sort_values(kind="stable").index]


@dataclass(frozen=True, eq=False)
class Comparison(ReportedStudy):
    """Two arms that the user named. The second is the reference."""

    sides: tuple[pd.DataFrame, ...]
    """The `naming.Name` of each side's runs, by run id."""
    compared: pd.DataFrame | None
    """The result of `compare`. None for two single runs that make no pair."""

    kind = "a comparison"

    @cached_property
    def names(self) -> pd.DataFrame:
        names = pd.concat(self.sides[::-1])
        return names[~names.index.duplicated()]

    @cached_property
    def split(self) -> str:
        shared = self._measured.groupby("split").arm.nunique()
        return str(shared.idxmax()) if len(shared) else "test"

    @cached_property
    def reference(self) -> str | None:
        return None if self.compared is None or len(self.arms) < 2 else self.arms[1]

    def _contenders(self, runs: pd.DataFrame) -> pd.DataFrame:
        return runs.loc[runs.run_id.isin(self.sides[1].index).sort_values(kind="stable").index]

    def _contrasts(self) -> pd.DataFrame:
        assert self.compared is not None
        return self.compared.assign(arm=self.arms[0])


def reported_studies(results: Results) -> list[ReportedStudy]:
    """Return the studies of one set-up. The first is the subject of its report.

    A confirmed search comes first, then an ablation that has pairs, then any study with a whole
    run. Among equals, the latest comes first. No score has a say.
    """
    runs = results.runs
    orders = runs.groupby("study").task_order.transform(lambda own: " ".join(sorted(set(own))))
    # Each call of `train` is a study of its own, so those on the same orders are told together.
    keys = [runs.study.mask(runs.role == "train", ""), orders.where(runs.role == "train", "")]
    groups = sorted((own for _, own in runs.groupby(keys)), key=lambda own: -own.index[-1])
    ranked = sorted((_ranked(results, own) for own in groups), key=lambda pair: pair[0])
    return [study for _, study in ranked]


def _ranked(results: Results, runs: pd.DataFrame) -> tuple[int, ReportedStudy]:
    name = runs.study.iloc[0] if runs.study.nunique() == 1 else "train"
    whole, roles = runs[runs.whole], set(runs.role)
    rank = 2 if len(whole) else 3
    kind: type[ReportedStudy] = Trained if "train" in roles else ReportedStudy
    if (whole.label[_is_contender(whole)] == Label.WINNER).any():
        rank, kind = 0, Search
    elif "ablation" in roles:
        has_pairs = runs.twin_id[runs.status == "complete"].isin(whole.run_id).any()
        rank, kind = 1 if has_pairs else rank, Ablation
    elif runs.searched.any():
        kind = Trials
    return rank, kind(name, results, runs.run_id)


def _is_contender(runs: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the runs that confirm a standing winner or its rivals, on the order of their search."""
    is_other = runs.label.str.startswith((REPLACED, TRANSFERRED))
    return (runs.role == "confirmation") & ~runs.searched & ~is_other
