"""The winner of an earlier session, which stays until a finished search finds a better one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from olora_ray.data.orders import Order
from olora_ray.execution.runner import Runner
from olora_ray.plugins.specs import StrategySpec
from olora_ray.search.problem import Problem, StoppedError, TrialResult, is_complete, run_all
from olora_ray.store.tables import read_part


@contextmanager
def keep_previous_winner(
    problem: Problem, runner: Runner, strategy: StrategySpec
) -> Iterator[None]:
    """Wrap a strategy, and leave the better of its winner and the previous one in `problem`.

    The strategy is not told of the previous winner, so it takes the steps that it would in a new
    study. Weights that the final winner has lost are trained again.
    """
    previous = _previous_winner(problem, runner, strategy)
    try:
        yield
    except StoppedError:
        problem.winner = previous or problem.winner
        raise
    found = problem.winner
    value = problem.objective.value
    # If it is one of this search's own trials, the search has already weighed it.
    tried = {runner.stage_ids(trial[0].run)[-1] for trial in problem.ended}
    is_weighed = previous and runner.stage_ids(previous[0].run)[-1] in tried
    may_stay = not (strategy.replaces_winner or is_weighed)
    if previous and (found is None or (may_stay and value(previous) >= value(found))):
        problem.winner = previous
    runs = [result.run for result in problem.winner or []]
    if runs and runner.require_weights(runs):
        (again,) = run_all(runner, [runs])
        runner.record(again)
        runner.release(again)
        problem.winner = again if is_complete(again) else None


def _previous_winner(
    problem: Problem, runner: Runner, strategy: StrategySpec
) -> TrialResult | None:
    """Run the previous winner on the current seeds and data, which trains only what is new."""
    winners = runner.folder.winners
    # A strategy that chooses the order has its winner under the name of that order.
    run_id = winners.get(problem.order.name, next(iter(winners.values()), None))
    stored = None if run_id is None else read_part(runner.folder.files, "runs", run_id)
    if stored is None:
        return None
    (row,) = stored[0].to_pylist()
    order = Order.of(row["tasks"])
    if order != problem.order and not strategy.chooses_order:
        return None
    names = {"lambda1", "lambda2", "rank", *problem.space.names}
    values = {name: row[name] for name in names if row.get(name) is not None}
    settings = problem.space.base.updated(values, f"run {run_id}")
    if not (strategy.chooses_order or problem.space.contains(settings)):
        return None
    runs = problem.runs(
        settings, row["label"], role=row["role"], trial=row["trial"], matrix=row["matrix"]
    )
    if row["role"] == "baseline":
        if not problem.space.contains(problem.published[problem.order]):
            return None
        runs = problem.baseline_runs()
    elif order != problem.order:
        runs = [replace(run, order=order) for run in runs]
    (trial,) = run_all(runner, [runs])
    runner.record(trial)
    return trial if is_complete(trial) else None
