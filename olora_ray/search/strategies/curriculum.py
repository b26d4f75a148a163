"""Choose the order itself, in the style of Voyager (Wang et al., 2023, arXiv 2305.16291).

The next task is the one with the most progress plus novelty. Progress is the share of its
validation loss that learning the earlier tasks has already removed. A task that misses the accuracy
that it needs is tried again with other settings. If it still misses, it is put back until the other
tasks are learned, and the second time its best attempt is kept anyway.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean

import numpy as np

from olora_ray.data.orders import Order
from olora_ray.domain.labels import Label
from olora_ray.plugins.registry import strategy
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import (
    Executor,
    Problem,
    TrialResult,
    has_no_error,
    is_complete,
    run_all,
)
from olora_ray.utils.errors import InputError, StudyError


@dataclass(frozen=True)
class Attempt:
    """A row of the `curriculum` table."""

    position: int
    task: str
    progress: float
    novelty: float
    accuracy: float | None
    needed: float
    result: str


def _check(problem: Problem) -> None:
    problem.check_one_kind("curriculum")
    if "encoder" not in problem.space.base.helpers:
        raise InputError(
            f"--strategy curriculum measures novelty with an encoder, which "
            f"{problem.space.base.method} does not have.\nUse it with --method voyager."
        )


@strategy("curriculum", parallel=lambda problem: 1, check=_check, flags=(), chooses_order=True)
def search(problem: Problem, executor: Executor) -> None:
    """Choose the order, and record every attempt in the `curriculum` table."""
    from olora_ray.search import skills  # It imports torch.

    planner, base = executor.planner, problem.space.base
    needed = {task: skills.needed_accuracy(planner, base, task) for task in problem.order.tasks}
    curriculum = Curriculum(problem, executor, skills.Novelty(planner, base), needed)
    curriculum.follow()
    rows = [{"step": n, **asdict(attempt)} for n, attempt in enumerate(curriculum.attempts, 1)]
    for result in problem.winner or []:
        executor.record_rows("curriculum", result.run_id, rows)


@dataclass
class Curriculum:
    """Chooses the order of a problem's tasks while it learns them."""

    problem: Problem
    executor: Executor
    novelty: Callable[[str, Sequence[str]], float]
    """Measures how unlike the learned tasks a task is."""
    needed: Mapping[str, float]
    """The validation accuracy that each task must exceed."""
    attempts: list[Attempt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings = self.problem.space.base
        """The schedule so far. Its lists follow the problem's order, and not the chosen one."""
        self._learned: list[str] = []
        self._adopted: list[TrialResult] = []
        self._put_back: list[str] = []

    def follow(self) -> None:
        """Learn all tasks, and make that run the winner. There is none if a task cannot train."""
        untrained = self._losses(self._pool())
        while pool := self._pool():
            now = self._losses(pool) if self._learned else untrained
            progress = {task: 1 - now[task] / max(untrained[task], 1e-9) for task in pool}
            novelty = {task: self.novelty(task, self._learned) for task in pool}
            task = max(pool, key=lambda task: (progress[task] + novelty[task], -now[task]))
            if not self._practise(task, progress[task], novelty[task]):
                self._record(self._adopted)
                return
        (whole,) = run_all(self.executor, [self._runs(self.settings, Label.CURRICULUM)])
        absorbed = {result.run_id for trial in self._adopted for result in trial}
        self.executor.record(whole, absorbed_runs=absorbed)
        self.problem.winner = whole if is_complete(whole) else None

    def _pool(self) -> list[str]:
        """List the tasks that may come next. One that was put back waits for all the others."""
        left = [task for task in self.problem.order.tasks if task not in self._learned]
        return [task for task in left if task not in self._put_back] or left

    def _practise(self, task: str, progress: float, novelty: float) -> bool:
        """Try to learn a task, and adopt it or put it back.

        Returns False if neither can be done.
        """
        position, needed = len(self._learned) + 1, self.needed[task]
        tries: list[tuple[float, Settings, TrialResult]] = []
        first = len(self.attempts)
        for number in range(max(self.problem.streams // 2, 1)):
            settings = self._settings_of_attempt(task, number)
            (trial,) = run_all(
                self.executor, [self._runs(settings, Label.CANDIDATE, task, until=position)]
            )
            accuracy = _accuracy(trial, task) if has_no_error(trial) else None
            tries.append((-1 if accuracy is None else accuracy, settings, trial))
            self.attempts.append(
                Attempt(position, task, progress, novelty, accuracy, needed, "failed")
            )
            if tries[-1][0] > needed:
                break
        best = max(range(len(tries)), key=lambda index: tries[index][0])
        score, settings, chosen = tries[best]
        can_wait = task not in self._put_back and len(self._pool()) > 1
        if score > needed:
            verdict = "passed"
        elif can_wait:
            verdict = "put back"
        else:
            verdict = "kept anyway"
        is_kept = verdict != "put back" and has_no_error(chosen)
        self._record([trial for *_, trial in tries if not (is_kept and trial is chosen)])
        if is_kept:
            self.settings = settings
            self._learned.append(task)
            self._adopted.append(chosen)
        elif can_wait:
            self._put_back.append(task)
        else:
            return False
        self.attempts[first + best] = replace(self.attempts[first + best], result=verdict)
        self.executor.say(f"task {position}: {task}, {verdict} after {len(tries)} attempt(s)")
        return True

    def _settings_of_attempt(self, task: str, number: int) -> Settings:
        """Return the settings of an attempt: the run's own at first, and then random ones."""
        if not number:
            return self.settings
        space, place = self.problem.space, self.problem.order.tasks.index(task) + 1
        rng = np.random.default_rng(self.problem.seed_for("retry", task, len(self.attempts)))
        change = {name: span.value(rng.random()) for name, span in space.free_at(place).items()}
        return self.settings.changed_at(place, change, space.where)

    def _losses(self, pool: Sequence[str]) -> dict[str, float]:
        """Measure each task's validation loss on the model so far.

        The transfer matrix scores the next task of an order before it is learned, so each task is
        put next in an order of its own. At position 0 that matrix scores all tasks, so one order
        will do.
        """
        position = len(self._learned)
        probes = []
        for task in pool if position else pool[:1]:
            runs = self._runs(self.settings, "probe", task, until=position)
            settings = runs[0].settings.model_copy(update={"matrix": "transfer"})
            probes.append([replace(run, settings=settings, role="train") for run in runs])
        losses = defaultdict(list)
        for result in (result for trial in run_all(self.executor, probes) for result in trial):
            if result.error:
                raise StudyError(f"the tasks that are left cannot be scored: {result.error}")
            for evaluation, answers in result.results[position].answers.items():
                losses[evaluation.task].append(float(answers.loss.mean()))
        return {task: fmean(losses[task]) for task in pool}

    def _runs(
        self, settings: Settings, label: str, *coming: str, until: int | None = None
    ) -> list[Run]:
        order = Order.of(list(dict.fromkeys([*self._learned, *coming, *self.problem.order.tasks])))
        return [
            replace(run, order=order, settings=self.problem.on(order, run.settings))
            for run in self.problem.runs(settings, label, until=until)
        ]

    def _record(self, ended: Sequence[TrialResult]) -> None:
        for trial in ended:
            self.executor.record(trial)


def _accuracy(trial: TrialResult, task: str) -> float:
    return fmean(result.answers("validation")[task].accuracy for result in trial)
