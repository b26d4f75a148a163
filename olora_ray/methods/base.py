"""`Method`, the base class of continual-learning methods.

docs/reference/components.md lists its hooks in the sequence in which the engine calls them.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, final

import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.layers import projections
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Answers, Diagnostic
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.methods.parts.optimizers import adamw
from olora_ray.settings.declarations import StageSettings, StatisticsSettings

State = dict[str, Tensor]
"""The tensors that one stage leaves, on the CPU, as they are stored. A state is never changed."""


@dataclass(frozen=True)
class Learned:
    """What a stage has learned: its state, and some figures for the `stages` table."""

    state: State
    update_norm: float
    """The Frobenius norm of the change to the weights, or to the soft prompts."""
    overlap: float | None = None
    """How much of the new subspace lies in the old ones, from 0 to 1."""
    facts: dict[str, int] = field(default_factory=dict)
    """Further columns of the `stages` table."""


@dataclass(frozen=True)
class Probe:
    """The rows of a learned task and their answers, for `Method.inspect`."""

    examples: Examples
    answers: Answers
    learned_at: int
    """The task's place among the stages so far, counted from 0."""
    score: Callable[[Examples], Answers]
    """Scores some rows with the model as it stands."""


def trained_entries(network: nn.Module, settings: StageSettings) -> int:
    """Count the entries of a LoRA on the target modules, or of all weights if all are trained."""
    if settings.trainable == "full":
        return sum(weight.numel() for weight in network.parameters())
    layers = projections(network, settings.target_modules).values()
    factors = settings.rank * sum(layer.in_features + layer.out_features for layer in layers)
    return factors + 1  # The adapter's scale is stored too.


class Method(ABC):
    """A method adapts one loaded model in place, for any number of stages in any sequence.

    The loss of a step is cross-entropy plus two further terms, each times its strength. A term
    may come from the rows (`losses`) or from the weights alone (`penalties`).
    """

    version: ClassVar[int] = 1
    """Part of every stage's id. Raise it when the same settings would learn something else."""
    can_shard: ClassVar[bool] = True
    """Whether its own optimizer treats each entry alone, which ZeRO 1 to 3 rely on."""

    def __init__(self, model: Model, team: Team) -> None:
        self.model, self.team = model, team

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        """Return `settings`, with those that cannot matter at `position` reset to their defaults.

        Runs that differ only in such settings then share the stage.
        """
        return settings

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int | None:
        """Count the floating-point entries in the state of one stage with these settings.

        Stored rows and other integers are not counted. `network` has shapes but may have no
        weights. Raise `InputError` if it lacks layers that the method needs. An override may
        return None for the default, so callers ask `stored_entries`.
        """
        return trained_entries(network, settings)

    @final
    @classmethod
    def stored_entries(cls, network: nn.Module, settings: StageSettings) -> int:
        """Return `size`, or the default where an override of it returns None."""
        size = cls.size(network, settings)
        return trained_entries(network, settings) if size is None else size

    @classmethod
    def prompt_tokens(cls, settings: StageSettings, stages: int) -> int:
        """Return the most soft-prompt vectors that go before a row after so many stages.

        A prelude counts as a stage.
        """
        return 0

    @staticmethod
    def phases(stage: Stage, earlier: int) -> Sequence[Stage]:
        """Split a stage into phases, given the number of `earlier` stages.

        Each phase is trained from `begin` to `end`. Its history ends with the state of the phase
        before it. The state of the last phase becomes the stage's.
        """
        return [stage]

    @staticmethod
    def replayed_rows(settings: StageSettings, earlier: Sequence[int]) -> int:
        """Estimate how many rows `rows` adds, given the number of rows of each earlier stage."""
        return 0

    @final
    @classmethod
    def trains_rows_as_given(cls) -> bool:
        """Tell whether every stage is one phase on the task's own rows, so its steps are known."""
        return cls.rows is Method.rows and cls.phases is Method.phases

    @staticmethod
    def needs_statistics(settings: StageSettings) -> bool:
        """Tell whether a stage with these settings in effect needs a call of `use_statistics`."""
        return False

    def use_statistics(  # noqa: B027 (optional)
        self, stage: Stage, old: Sequence[State], measure: Callable[[StatisticsSettings], State]
    ) -> None:
        """Receive the statistics of the `old` tasks. Call `measure` for those of the new task."""

    @abstractmethod
    def restore(self, history: Sequence[State]) -> None:
        """Make the model answer as it did after these stages, with nothing trainable."""

    @abstractmethod
    def begin(self, history: Sequence[State], stage: Stage) -> None:
        """Restore `history` and add the trainable parameters of `stage`, here or in `rows`."""

    def rows(self, examples: Examples) -> Examples:
        """Return the rows to train on, given the task's own."""
        return examples

    def optimizer(self, parameters: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
        """Build the method's own optimizer, which a stage takes unless its settings name another.

        The engine adds the weight decay, and the schedule of the learning rate `rate`. Any
        optimizer but torch's AdamW, Adam or SGD, and any with hooks, steps without ZeRO.
        """
        return adamw(parameters, rate)

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        """Return the weights of the two further terms of the loss."""
        return settings.lambda1, settings.lambda2

    def losses(self, batch: Batch) -> Sequence[Tensor]:
        """Return cross-entropy and any further terms, each summed over the target tokens."""
        return [token_losses(self.model.forward(batch), batch.targets).sum()]

    def penalties(self) -> Sequence[Tensor]:
        """Return the further terms that depend only on the weights, and so count once a step."""
        return []

    def before_step(self, gradients: State) -> None:  # noqa: B027 (optional)
        """Read or change the gradient of a step, before it is clipped and the optimizer takes it.

        `gradients` has the keys of `trained_weights`. Each is whole, and covers the rows of all
        workers and micro-batches. Change one in place, or assign another to its key.
        """

    def after_step(self, weights: State) -> None:  # noqa: B027 (optional)
        """Read or change the whole weights after a step, as `before_step` does their gradients."""

    def step_scalars(self) -> Mapping[str, float | Tensor]:
        """Return further columns of the `steps` table, for the step that has just been taken."""
        return {}

    @final
    def trained_weights(self) -> dict[str, nn.Parameter]:
        """Return the parameters in training. A LoRA's factors have the keys of its state."""
        return {
            re.sub(r"(\.lora_[AB])\.\w+\.weight$", r"\1", name): weight
            for name, weight in self.model.network.named_parameters()
            if weight.requires_grad
        }

    @abstractmethod
    def end(self) -> Learned:
        """Return what the stage has learned since `begin`."""

    def consolidate(self, history: Sequence[State], stage: Stage, examples: Examples) -> State:
        """Return more tensors to store with the new state, which is the last of `history`."""
        return {}

    def facts(self, state: State) -> dict[str, int]:
        """Return further columns of the `stages` table, given the state after `consolidate`."""
        return {}

    def answering(self, history: Sequence[State], examples: Examples) -> Iterator[Examples]:
        """Yield all rows in parts, and set the model up to answer each part before yielding it."""
        self.restore(history)
        yield examples

    def inspect(self, history: Sequence[State], probe: Probe) -> list[Diagnostic]:
        """Return rows for the `internals` table. This must not affect any answer."""
        return []
