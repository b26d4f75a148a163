"""What a search may still spend, in passes through all the tasks."""

from collections.abc import Iterable
from statistics import fmean

from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run
from olora_ray.search.problem import Executor, Problem, TrialResult

_ROUNDING = 1e-9


class Budget:
    """The budget of a problem, and of the orders that are searched with it.

    A pass limits both the training tokens and the number of stages. So four epochs cost four times
    one, and a stage of few tokens still pays for being scored. A stage that several runs share is
    paid for once, whether or not it is stored, so that a resumed search takes the same steps. The
    published schedules are free.
    """

    def __init__(self, problem: Problem, executor: Executor) -> None:
        self._executor = executor
        passes = [one_pass(member, executor) for member in problem.pool]
        self._tokens_a_pass = fmean(map(sum, passes))
        self._stages_a_pass = fmean(map(len, passes))
        self._passes = problem.streams * len(passes)
        published = (run for member in problem.pool for run in member.baseline_runs())
        self._paid = {stage: 0 for run in published for stage in executor.stage_ids(run)}
        self._free_stages = len(self._paid)

    def left(self, runs: Iterable[Run] = ()) -> float:
        """Return the passes that would be left after training `runs`. It may be below 0."""
        coming: dict[str, int] = {}
        for run in runs:
            coming |= self._executor.stage_tokens(run)
        paid = coming | self._paid
        by_tokens = sum(paid.values()) / self._tokens_a_pass
        by_stages = (len(paid) - self._free_stages) / self._stages_a_pass
        return self._passes - max(by_tokens, by_stages) + _ROUNDING

    def price(self, runs: Iterable[Run]) -> float:
        """Return the passes that runs like these cost, if none of their stages is paid for."""
        stages = [tokens for run in runs for tokens in self._executor.stage_tokens(run).values()]
        return max(sum(stages) / self._tokens_a_pass, len(stages) / self._stages_a_pass)

    def affords(self, runs: Iterable[Run]) -> bool:
        return self.left(runs) >= 0

    def pay(self, trials: Iterable[TrialResult]) -> None:
        """Pay for the stages that these trials reached, including one that failed."""
        for result in (result for trial in trials for result in trial):
            stages = list(self._executor.stage_tokens(result.run).items())
            last = result.run.until or len(result.run.order)
            missed = max(last - result.position - bool(result.error), 0)
            self._paid = dict(stages[: max(len(stages) - missed, 1)]) | self._paid


def one_pass(problem: Problem, executor: Executor) -> list[int]:
    """List the training tokens of each stage of one pass: a trial with nothing varied."""
    runs = problem.runs(problem.space.settings({}), Label.CONSTANT)
    return [tokens for run in runs for tokens in executor.stage_tokens(run).values()]
