"""The training loop, which all methods and steppers share."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from olora_ray.backbone.batch import Batch, Rows
from olora_ray.backbone.global_state import seed_generators
from olora_ray.backbone.stock import is_stock
from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.domain.steps import global_batches, rate_factor, step_count
from olora_ray.engine.batching import TokenBudget, lengths_of, micro_batches, share_of
from olora_ray.engine.memory import within_memory
from olora_ray.engine.optimizers import build_optimizer, execution_for, needs_own_parameters
from olora_ray.engine.step_hooks import Scalars, StepHooks
from olora_ray.engine.stepper import Stepper, TorchStepper, UnjoinedStepper
from olora_ray.methods.base import Learned, Method, State
from olora_ray.settings.declarations import Execution, StageSettings
from olora_ray.utils.errors import InputError


@dataclass(frozen=True)
class Trained:
    """The result of training a stage: what it learned, and the log of its steps."""

    learned: Learned | None
    """None if the stage diverged."""
    steps: NDArray[np.float32]
    """(steps, 4): cross-entropy, the method's two terms unweighted, and gradient norm."""
    execution: Execution
    """How the steps were taken. An optimizer can rule out part of what was asked for."""
    scalars: Scalars = field(default_factory=dict)

    def followed_by(self, later: "Trained") -> "Trained":
        """Return the result of a later phase, with the steps of this one before its own."""
        scalars = {
            name: np.concatenate(
                [one.scalars.get(name, np.full(len(one.steps), np.nan)) for one in (self, later)]
            )
            for name in self.scalars | later.scalars
        }
        return replace(later, steps=np.concatenate([self.steps, later.steps]), scalars=scalars)


class _Loss(nn.Module):
    """The loss of a micro-batch. It is a module, since ZeRO-3 gathers weights only in `forward`."""

    def __init__(self, method: Method, settings: StageSettings) -> None:
        super().__init__()
        self.network = method.model.network
        self._method, self._strengths = method, (1.0, *method.strengths(settings))

    def forward(self, batch: Batch, weight: float, penalise: bool) -> tuple[Tensor, Tensor]:
        terms = [term * weight for term in self._method.losses(batch)]
        terms += [terms[0].new_zeros(())] * (3 - len(terms))
        for index, penalty in enumerate(self._method.penalties() if penalise else (), start=1):
            terms[index] = terms[index] + penalty
        pairs = zip(self._strengths, terms, strict=True)
        loss = torch.stack([strength * term for strength, term in pairs if strength]).sum()
        return loss, torch.stack(terms).detach()


def train_stage(
    method: Method,
    history: Sequence[State],
    stage: Stage,
    examples: Examples,
    execution: Execution,
    budget: TokenBudget,
) -> Trained:
    """Learn one task on top of `history`. Every worker of the team calls this together."""
    model, team = method.model, method.team
    if execution.backend == "torch" and team.size > 1:
        raise InputError(f"backend=torch trains on one worker, not {team.size}. Use deepspeed.")
    model.set_dropout(stage.settings.dropout)
    model.set_checkpointing(execution.gradient_checkpointing)
    method.begin(history, stage)
    examples = method.rows(examples)
    lengths = lengths_of(examples) + model.prompt_length
    count = step_count(stage.settings, len(examples))
    optimizer = build_optimizer(method, stage.settings)
    execution = execution_for(method, stage.settings, optimizer, execution)
    if is_stock(model):
        execution = replace(execution, forward="stock")
    with closing(_stepper(method, stage.settings, optimizer, execution)) as stepper:
        hooks, terms, norms = StepHooks(method, stage, stepper), [], []
        for step, rows in enumerate(global_batches(stage, len(examples))):
            seed = stage.seed_for("dropout", step, team.rank)
            terms.append(_accumulate(stepper, examples, rows, lengths, team, budget, seed))
            stepper.scale_rate(rate_factor(stage.settings, step, count))
            norms.append(hooks.step(step))
        if stepper.was_bypassed:
            raise InputError(
                "the method replaced a weight's data or added a hook while it trained, which the "
                "steps would miss.\nChange gradients in `before_step` and weights in `after_step`."
            )
        # The log stays on the device until here, so that no step waits for it.
        means = team.sum(torch.stack(terms)) / team.size
        steps = torch.column_stack([means.cpu(), torch.stack(norms).cpu()]).numpy()
        scalars = hooks.scalars()
        if not np.isfinite(steps).all():  # ZeRO skips such a step, so the weights may not show it.
            return Trained(None, steps, execution, scalars)
        with stepper.whole_weights():
            learned = method.end()
    # The log cannot show that the last update diverged, so check what was learned.
    finite = np.isfinite([learned.overlap or 0, learned.update_norm]).all()
    return Trained(learned if finite else None, steps, execution, scalars)


def _accumulate(
    stepper: Stepper,
    examples: Examples,
    rows: Rows,
    lengths: Rows,
    team: Team,
    budget: TokenBudget,
    seed: int,
) -> Tensor:
    """Accumulate the gradients of this worker's share of one step, and return its terms to log.

    The stepper averages over workers. So each worker weights its rows by the number of workers over
    the target tokens of the whole step, and adds the penalties once. The step then does not depend
    on how its rows are split among workers and micro-batches.
    """
    weight = team.size / sum(len(examples.targets[row]) for row in rows)

    def attempt(batches: list[Rows]) -> Tensor:
        stepper.discard()
        seed_generators(team.device, seed)
        # A worker with nothing left to do keeps in step by running one row at weight 0.
        calls = [(batch, weight) for batch in batches]
        calls += [(rows[:1], 0.0)] * (passes - len(calls))
        terms = [
            stepper.accumulate(Batch.of(examples, batch, team.device), share, index == 0)
            for index, (batch, share) in enumerate(calls)
        ]
        return torch.stack(terms).sum(dim=0)

    shares = [share_of(rows, lengths, rank, team.size) for rank in range(team.size)]
    if stepper.shards_model:
        by_worker = [micro_batches(share, lengths, budget) for share in shares]
        passes = max(map(len, by_worker))
        return attempt(by_worker[team.rank])
    passes = 1
    return within_memory(attempt, shares[team.rank], lengths, budget)


def _stepper(
    method: Method, settings: StageSettings, optimizer: torch.optim.Optimizer, execution: Execution
) -> Stepper:
    parts = _Loss(method, settings).train(), optimizer, settings.max_grad_norm
    if needs_own_parameters(method, optimizer):
        return UnjoinedStepper(*parts, method.team)
    if execution.backend == "torch":
        return TorchStepper(*parts, execution)
    from olora_ray.engine.zero import BY_ZERO_STAGE

    return BY_ZERO_STAGE[execution.zero_stage](*parts, execution)
