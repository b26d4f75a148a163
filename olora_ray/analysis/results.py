"""`Results`: the tables of a store as data frames, and what is derived from them once."""

from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from olora_ray.analysis.frames import Guarded, fingerprint
from olora_ray.analysis.parts import read_parts
from olora_ray.domain.accuracy_matrix import METRICS, RunMatrix
from olora_ray.domain.labels import EVALUATED
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study
from olora_ray.store.tables import SCHEMAS
from olora_ray.utils.errors import InputError, quote

MARGIN = 2.0
"""The default for the points of accuracy that are too few to matter."""

IDENTITY = ["setup", "study", "role", "label", "method", "task_order", "seed"]
"""The columns that tell a reader which run a row is about."""

ADDED_COLUMNS = (
    *("setup", "own_setup", "form", "context", "recipe", "whole", "purpose", "searched", "won"),
    *("outdated", "split", *METRICS),
)
"""The columns that `runs` and `metrics` have besides the stored ones."""

CELL = ["stage_id", "eval_id"]
"""The columns that tell which answers a score is the mean of."""

FrameOfResults = Callable[["Results"], pd.DataFrame]
RowScores = Mapping[tuple[str, str], tuple[np.ndarray, np.ndarray]]
"""By `CELL`, the ids of its rows and the score of each, from 0 to 1."""

_CELLS_AT_ONCE = 256


def cached(compute: FrameOfResults) -> FrameOfResults:
    """Compute a frame once for each `Results`, and give each caller a copy that it may edit."""
    key = f"{compute.__module__}.{compute.__qualname__}"

    @wraps(compute)
    def copy(results: "Results") -> pd.DataFrame:
        if key not in results._frames:
            results._frames[key] = Guarded(compute(results))
        return results._frames[key].copy()

    return copy


class Results:
    """The runs that have ended, with their stages and scores.

    Every frame that it gives is the caller's own copy, so an edit changes no later result.

    Attributes:
        files: the store.
        margin: a difference that is shown to be smaller than this counts as none.
        adaptive: the studies in which `--confirm auto` chose the number of seeds.
    """

    def __init__(
        self,
        files: Files,
        runs: pd.DataFrame,
        stages: pd.DataFrame,
        scores: pd.DataFrame,
        watched: pd.DataFrame,
        damaged: list[str],
        margin: float,
        commands: Mapping[str, str],
        adaptive: frozenset[str],
    ) -> None:
        self.files, self.margin, self.adaptive = files, margin, adaptive
        self._damaged, self._commands = damaged, dict(commands)
        tables = {"runs": runs, "stages": stages, "scores": scores, "watched": watched}
        self._frames = {name: Guarded(rows) for name, rows in tables.items()}
        self._row_scores: dict[tuple[str, str], tuple[np.ndarray, np.ndarray] | None] = {}

    @property
    def runs(self) -> pd.DataFrame:
        """The `runs` table, sorted by the time of ending, with these further columns:

        - `setup`: the model, data and numbers of rows, in words. Runs on an older version of a
          task's rows, a method or a plug-in have a set-up of their own, and `outdated` says why.
        - `own_setup`: False for an ablation's variant that changes the set-up. Such a variant is
          listed under the set-up of its twin.
        - `context`: a number that is equal for runs that differ at most in order, schedule and
          seed.
        - `recipe`: a number that is equal for runs that differ at most in seed.
        - `form`: the constraint that acted, in words. Empty for a method without one.
        - `whole`: whether the run reached the end of its order. A variant may end early by design.
        - `purpose`: the label, if a search or an ablation gave it. Empty if the user did.
        - `searched`: whether the run is a trial of a search.
        - `won`: whether the run is the winner of its study.
        """
        return self._frames["runs"].copy()

    @property
    def stages(self) -> pd.DataFrame:
        """The `stages` table, with every per-task setting and `strength`: λ1 where it can act."""
        return self._frames["stages"].copy()

    @property
    def scores(self) -> pd.DataFrame:
        return self._frames["scores"].copy()

    @property
    def watched(self) -> pd.DataFrame:
        return self._frames["watched"].copy()

    @property
    def damaged(self) -> list[str]:
        """The files that could not be read, and were left out."""
        return list(self._damaged)

    @property
    def commands(self) -> dict[str, str]:
        """The command of each study that has one stored."""
        return dict(self._commands)

    def __repr__(self) -> str:
        studies = self.runs.study.unique()
        which = f"study {studies[0]}" if len(studies) == 1 else f"{len(studies)} studies"
        return f"<Results: {len(self.runs):,} runs of {which}, in {self.files.location}>"

    def only(self, chosen: "pd.Series[bool]") -> "Results":
        """Return the results of the chosen rows of `runs` alone."""
        runs = self.runs[chosen]
        return self if len(runs) == len(self.runs) else self._of(runs)

    def relabelled(self, labels: "pd.Series[str]") -> "Results":
        """Return the same results with other labels, which are given by run id."""
        return self._of(self.runs.assign(label=self.runs.run_id.map(labels).astype("str")))

    def _of(self, runs: pd.DataFrame) -> "Results":
        stages, scores, watched = (
            rows[rows.run_id.isin(runs.run_id)] for rows in (self.stages, self.scores, self.watched)
        )
        shared = self._damaged, self.margin, self._commands, self.adaptive
        results = Results(self.files, runs, stages, scores, watched, *shared)
        results._row_scores = self._row_scores
        return results

    def inputs(self, study: str) -> dict[str, Any]:
        """Return the keywords that say where a study's rows and code came from, if it has any."""
        return dict((read_study(self.files, study) or {}).get("inputs", {}))

    def run(self, run_id: str) -> Any:
        """Return the row of `runs` with this id."""
        found = self.runs[self.runs.run_id == run_id]
        if found.empty:
            raise InputError(
                f"{self.files.location} has no run {quote(run_id)} among those analysed.\n"
                "`olora-ray list --runs` has every run_id."
            )
        return next(found.itertuples())

    def details(self, table: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Read part of a table that has too many files to read in full, or even to list.

        Args:
            table: `steps`, `curriculum`, `forecasts`, `answers`, `drift` or `internals`.
            rows: what to read it for. These are rows of `stages` for `steps`, of `runs` for
                `curriculum` and `forecasts`, and of `scores` for the others.
        """
        key = {"steps": "stage_id", "curriculum": "run_id", "forecasts": "run_id"}.get(table)
        parts = rows[key] if key else rows.stage_id + "-" + rows.eval_id
        return read_parts(self.files, table, list(parts.unique()), self._damaged)

    def model_folders(self, study: str) -> list[str]:
        """Return the paths of the model folders that a study's calls have named."""
        places = (read_study(self.files, study) or {}).get("places") or {}
        return list(places.get("models", []))

    def row_scores(self, scores: pd.DataFrame) -> RowScores:
        """Return each row's score in some rows of `scores`, as far as their answers are stored.

        Each file is read once, and only its ids and scores are kept.
        """
        cells = list(scores[CELL].drop_duplicates().itertuples(index=False, name=None))
        unread = [cell for cell in cells if cell not in self._row_scores]
        for start in range(0, len(unread), _CELLS_AT_ONCE):
            batch = unread[start : start + _CELLS_AT_ONCE]
            answers = self.details("answers", pd.DataFrame(batch, columns=CELL))
            self._row_scores.update(dict.fromkeys(batch) | dict(row_scores_of(answers)))
        return {cell: found for cell in cells if (found := self._row_scores[cell])}

    @property
    def matrices(self) -> Mapping[tuple[str, str], np.ndarray]:
        """The accuracy matrix of each (run id, split), indexed by [position, task].

        Row 0 is the model before the first task. The mapping and its arrays are read-only.
        """
        return MappingProxyType(self._own_matrices)

    def until(self, run_id: str, split: str, position: int | None = None) -> RunMatrix:
        """Return a run's accuracy up to a position, with that on the tasks of earlier runs."""
        own, earlier, is_sampled = self._matrices[run_id, split]
        end = own.shape[1] if position is None else position
        return RunMatrix(own[: end + 1, :end], earlier[: end + 1], is_sampled)

    @cached_property
    def _own_matrices(self) -> dict[tuple[str, str], np.ndarray]:
        return {key: matrix.own for key, matrix in self._matrices.items()}

    @cached_property
    def _matrices(self) -> dict[tuple[str, str], RunMatrix]:
        runs = self.runs
        orders = dict(zip(runs.run_id, runs.tasks, strict=True))
        earlier, sampled = earlier_tasks_by_run(runs), set(runs.run_id[runs.matrix == "sampled"])
        codes, names = pd.factorize(self.scores.eval_task)
        code_of = {name: code for code, name in enumerate(names)}
        positions, accuracy = self.scores.position.to_numpy(), self.scores.accuracy.to_numpy()
        matrices = {}
        for key, rows in self.scores.groupby(["run_id", "split"]).indices.items():
            if key[1] == EVALUATED:
                continue
            tasks = orders[key[0]]
            # The spare last column stands for every task that was never scored.
            by_name = np.full((len(tasks) + 1, len(names) + 1), np.nan)
            by_name[positions[rows], codes[rows]] = accuracy[rows]
            both = by_name[:, [code_of.get(task, -1) for task in (*tasks, *earlier[key[0]])]]
            both.flags.writeable = False
            matrices[key] = RunMatrix(
                both[:, : len(tasks)], both[:, len(tasks) :], key[0] in sampled
            )
        return matrices

    @property
    @cached
    def metrics(self) -> pd.DataFrame:
        """The columns of `runs` and the run metrics, with a row for each run and scored split."""
        rows = [(*key, *matrix.metrics().values()) for key, matrix in self._matrices.items()]
        measured = pd.DataFrame(rows, columns=["run_id", "split", *METRICS]).astype(
            {"run_id": "str", "split": "str", **dict.fromkeys(METRICS, float)}
        )
        return self.runs.merge(measured, on="run_id")

    @property
    @cached
    def cells(self) -> pd.DataFrame:
        """The scores of tasks that were already learned, each with the `task` of its stage."""
        stages = self.stages[["run_id", "position", "task"]]
        first = stages.drop_duplicates(["run_id", "task"])
        first = first.rename(columns={"task": "eval_task", "position": "learned_at"})
        cells = self.scores[self.scores.split != EVALUATED].merge(stages).merge(first)
        return cells[(cells.learned_at <= cells.position) & cells.accuracy.notna()]

    @property
    @cached
    def outcomes(self) -> pd.DataFrame:
        """A row for each run, stage and split, with the accuracy on the `new` and the `old` tasks.

        `old` is missing unless every old task was scored. `evaluations` is a number that is equal
        for stages that were scored on the same rows in the same way.
        """
        outcomes = self.outcomes_on(self.cells)
        return outcomes.assign(old=outcomes.old.where(outcomes.scored == outcomes.old_tasks))

    def outcomes_on(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return `outcomes` for some `cells`. Here `old` is the mean of the old tasks they have."""
        is_new = cells.eval_task == cells.task
        keys = ["run_id", "position", "split"]
        measured = (
            cells[keys]
            .assign(
                new=cells.accuracy.where(is_new),
                old=cells.accuracy.mask(is_new),
                evaluations=fingerprint(cells[["eval_id"]]),
            )
            .groupby(keys, as_index=False)
            .agg(
                new=("new", "mean"),
                old=("old", "mean"),
                scored=("old", "count"),
                evaluations=("evaluations", "sum"),
            )
        )
        first_time = ~self.stages.duplicated(["run_id", "task"])
        stages = self.stages.assign(old_tasks=first_time.groupby(self.stages.run_id).cumsum() - 1)
        about = ["run_id", *IDENTITY, "own_setup", "context", "searched", "status"]
        return stages.merge(measured, on=["run_id", "position"]).merge(self.runs[about])


def earlier_tasks_by_run(runs: pd.DataFrame) -> dict[str, list[str]]:
    """Return the tasks that each run goes on from. Most runs have none."""
    pairs = zip(runs.run_id, runs.earlier_tasks, strict=True)
    return {run_id: [] if tasks is None else list(tasks) for run_id, tasks in pairs}


def row_scores_of(answers: pd.DataFrame) -> RowScores:
    """Split rows of the `answers` table by their cell."""
    ids = answers.example_id.to_numpy(np.int32)
    scores = answers.score.fillna(answers.correct.astype(float)).to_numpy(np.float32)
    cells = answers.groupby(CELL).indices.items()
    return {cell: (ids[at], scores[at]) for cell, at in cells if np.isfinite(scores[at]).all()}


def plugin_settings(runs: pd.DataFrame) -> list[str]:
    """Return the columns of `runs` that hold a setting which a component brought."""
    return [name for name in runs if name not in (*SCHEMAS["runs"].names, *ADDED_COLUMNS)]
