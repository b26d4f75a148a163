"""The engine keeps one model loaded, and trains and scores any number of stages on it."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from olora_ray.backbone.global_state import restoring_generators
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Answers, Diagnostic, Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.engine import scoring, statistics
from olora_ray.engine.batching import TokenBudget
from olora_ray.engine.training import Trained, train_stage
from olora_ray.methods import method_class
from olora_ray.methods.base import Learned, Method, Probe, State
from olora_ray.settings.declarations import Execution, StatisticsSettings

# ZeRO-3 cannot redo a step, so on a GPU it starts from a budget that is likely to fit.
_ZERO3_TOKENS = 4096
_CPU_STATISTICS_TOKENS = 1024  # Each token's inputs and gradients are held until the pass ends.
_CPU_TRAINING_TOKENS = 1536  # More would take more memory, and no less time.


class Engine:
    """An engine trains and scores any stage of one model, given the states before that stage.

    All workers of a team make the same calls together.
    """

    def __init__(
        self, load: Callable[[], Model], method: str, execution: Execution, team: Team
    ) -> None:
        self._load, self.method_class = load, method_class(method)
        self._execution, self._team = execution, team
        self._method: Method | None = None
        # Budgets outlive a stage, so that later stages start from one that fits.
        self._score_budget = TokenBudget.for_device(team.device, execution.token_budget)
        self._generate_budget = TokenBudget.for_generation(team.device, execution.token_budget)
        self._statistics_budget = TokenBudget.for_device(team.device, execution.token_budget)
        self._train_budget = TokenBudget.for_device(team.device, execution.token_budget)
        if team.device.type == "cpu" and execution.token_budget is None:
            self._statistics_budget.tokens = _CPU_STATISTICS_TOKENS
            self._train_budget.tokens = _CPU_TRAINING_TOKENS
        if execution.shards_model and execution.token_budget is None:
            self._train_budget.tokens = min(self._train_budget.tokens, _ZERO3_TOKENS)

    def use(self, method: str) -> None:
        """Switch to another method, without loading the model again."""
        self.method_class = method_class(method)
        if self._method and type(self._method) is not self.method_class:
            self._method.restore([])
            self._method = self.method_class(self._method.model, self._team)

    def train(
        self,
        history: Sequence[State],
        stage: Stage,
        examples: Examples,
        old_tasks: Sequence[State] = (),
    ) -> Trained:
        """Learn one task on top of `history`.

        Args:
            old_tasks: what `statistics` gave for each earlier stage, if the method needs that.
        """
        with restoring_generators(self._team.device):
            return self._train_all_phases(history, stage, examples, old_tasks)

    def statistics(
        self,
        history: Sequence[State],
        stage: Stage,
        examples: Examples,
        how: StatisticsSettings,
        *,
        per_token: bool = False,
    ) -> State:
        """Measure the statistics of `stage`'s task, on the model as `history` left it."""
        model, budget = self.after(history), self._statistics_budget
        return statistics.measure(
            model, stage, examples, how, self._team, budget, per_token=per_token
        )

    def forecast(
        self, before: Sequence[State], after: Sequence[State], old_tasks: Sequence[State]
    ) -> float:
        """Forecast how much the old tasks forget between two histories, from their statistics."""
        return statistics.forecast(self.after(after), before, after, old_tasks)

    def score(self, history: Sequence[State], examples: Examples, how: Evaluation) -> Answers:
        """Answer and score rows with the model as `history` left it."""
        parts = self._loaded().answering(history, examples)
        return Answers.joined([self._score(how, part) for part in parts], examples.ids)

    def inspect(
        self,
        history: Sequence[State],
        examples: Examples,
        how: Evaluation,
        answers: Answers,
        learned_at: int,
    ) -> list[Diagnostic]:
        """Return the method's rows of the `internals` table, for a task that has been scored."""
        probe = Probe(examples, answers, learned_at, partial(self._score, how))
        return self._loaded().inspect(history, probe)

    def after(self, history: Sequence[State]) -> Model:
        """Return the model as these stages left it. The engine's next call changes it."""
        method = self._loaded()
        method.restore(history)
        method.model.network.eval()
        return method.model

    def _train_all_phases(
        self, history: Sequence[State], stage: Stage, examples: Examples, old_tasks: Sequence[State]
    ) -> Trained:
        if self.method_class.needs_statistics(stage.settings):
            measure = partial(self.statistics, history, stage, examples)
            self._loaded().use_statistics(stage, old_tasks, measure)
        learned = Learned({}, 0.0)
        trained = Trained(learned, np.zeros((0, 4), np.float32), self._execution)
        for index, phase in enumerate(self.method_class.phases(stage, len(history))):
            before = [*history, learned.state] if index > 0 else history
            trained = trained.followed_by(self._train_phase(before, phase, examples))
            if trained.learned is None:
                return trained
            learned = trained.learned
        method = self._loaded()
        state = learned.state | method.consolidate([*history, learned.state], stage, examples)
        facts = learned.facts | method.facts(state)
        return replace(trained, learned=replace(learned, state=state, facts=facts))

    def _train_phase(self, history: Sequence[State], stage: Stage, examples: Examples) -> Trained:
        execution = self._execution
        try:
            method, budget = self._loaded(), self._train_budget
            trained = train_stage(method, history, stage, examples, execution, budget)
            execution = trained.execution
            return trained
        finally:
            if execution.shards_model:
                self._method = None

    def _score(self, how: Evaluation, examples: Examples) -> Answers:
        budget = self._generate_budget if scoring.generates(examples, how) else self._score_budget
        return scoring.score(self._loaded().model, examples, how, self._team, budget)

    def _loaded(self) -> Method:
        """Return the method, and load the model first if there is none."""
        if self._method is None:
            if self._execution.shards_model:
                gc.collect()  # Free the last stage's sharded model before loading another.
            self._method = self.method_class(self._load(), self._team)
        return self._method
