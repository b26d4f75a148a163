"""Constants: schedules with one value of each searched setting for all tasks.

The orders of a pool try their constants on the first order, and only the best go on to the others.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run, RunResult
from olora_ray.runs.settings import Settings
from olora_ray.search.noise import training_noise
from olora_ray.search.problem import Executor, Problem, TrialResult, accept_as_they_end, is_complete
from olora_ray.search.space.space import Space, value_at
from olora_ray.settings.declarations import ALL_LINEAR, PER_TASK

OnEachOrder = list[TrialResult]
"""One trial for each problem of a pool."""


def constants_of(problem: Problem) -> list[TrialResult]:
    """List the problem's complete trials of constants, the best first.

    Adapters on more layers make every later stage slower, which the budget does not count. So a
    constant that has them goes last, unless it clearly leads those with fewer.
    """
    whole = filter(is_complete, problem.ended)
    found = [trial for trial in whole if problem.space.is_constant(trial[0].run.settings)]

    def earns_its_layers(trial: TrialResult) -> bool:
        narrower = [other for other in found if _adapts_more_layers(trial, other)]
        if not narrower:
            return True
        rival = max(narrower, key=problem.merit)
        return problem.objective.gain(trial, rival, training_noise([trial, rival])).is_clear

    return sorted(found, key=lambda own: (earns_its_layers(own), problem.merit(own)), reverse=True)


def best_constant(problem: Problem, executor: Executor) -> OnEachOrder | None:
    """Return the constant with the best mean over the pool, or None if none completes everywhere.

    The best one of the first order is first trained on the other orders.
    """
    everywhere: list[OnEachOrder] = []
    for trial in constants_of(problem):
        settings = trial[0].run.settings
        if not everywhere:
            _train_on_the_others(problem, executor, settings)
        twins = [
            ended_trial(other, executor, carried(problem, other, settings))
            for other in problem.others
        ]
        if all(twin and is_complete(twin) for twin in twins):
            everywhere.append([trial, *filter(None, twins)])
    return max(everywhere, key=lambda own: problem.objective.value(flat(own)), default=None)


def constant_runs(problem: Problem, settings: Settings, number: int | None = None) -> list[Run]:
    """Make the runs of a whole trial. By default it gets the problem's next number."""
    number = number or problem.next_number
    return problem.runs(settings, label_of(settings), trial=number, matrix=problem.constant_matrix)


def label_of(settings: Settings) -> Label:
    """Call a schedule a constant unless anything, searched or not, varies after task 1."""
    varies = any(len(set(getattr(settings, name)[1:])) > 1 for name in PER_TASK)
    return Label.SAMPLE if varies else Label.CONSTANT


def carried(problem: Problem, other: Problem, constant: Settings) -> Settings:
    """Lay a constant of one problem on another problem of its pool."""
    source = problem.space.kind_of(constant)
    target = same_kind(problem, source, other)
    start = target.settings({})
    changes = {}
    for key in target.searched:
        usual = next((p for p in source.positions if (key, p) not in source.overrides), 1)
        values = []
        for position, task in enumerate(other.order.tasks, start=1):
            there = problem.order.tasks.index(task) + 1
            value = value_at(constant, key, there if (key, position) in target.overrides else usual)
            span = target.range_at(key, position)
            fits = span is not None and span.unit(value) is not None
            values.append(value if fits else value_at(start, key, position))
        changes[key] = values if key in PER_TASK else values[0]
    return start.updated(changes, target.where).with_own_weights([*target.pinned, *target.names])


def same_kind(problem: Problem, kind: Space, other: Problem) -> Space:
    """Return one of the problem's kinds, as it is laid on another problem's order."""
    names = (name for name, own in problem.space.branches.items() if own is kind)
    return next((other.space.branches[name] for name in names), other.space)


def ended_trial(problem: Problem, executor: Executor, settings: Settings) -> TrialResult | None:
    """Return the problem's trial that trained the same stages as these settings would."""
    wanted = executor.stage_ids(problem.runs(settings, Label.CONSTANT)[0])[-1]
    same = (trial for trial in problem.ended if executor.stage_ids(trial[0].run)[-1] == wanted)
    return next(same, None)


def flat(trials: Iterable[Sequence[RunResult]]) -> list[RunResult]:
    return list(chain.from_iterable(trials))


def _adapts_more_layers(trial: TrialResult, other: TrialResult) -> bool:
    ours, theirs = (set(own[0].run.settings.target_modules) for own in (trial, other))
    return ours > theirs or ALL_LINEAR in ours - theirs


def _train_on_the_others(problem: Problem, executor: Executor, constant: Settings) -> None:
    schedules = [(other, carried(problem, other, constant)) for other in problem.others]
    submitted = {
        executor.submit(constant_runs(other, settings)): other
        for other, settings in schedules
        if not ended_trial(other, executor, settings)
    }
    accept_as_they_end(executor, submitted)
