"""Measure a task's statistics: two second moments for each adapted projection.

    C = the mean of x·xᵀ over real tokens, where x is the projection's input
    G = the sum of g·gᵀ over real tokens, divided by the number of rows

g is the gradient of an answer's log-probability with respect to the projection's output. That
answer is drawn from the model itself, as the definition of the Fisher requires. The true answer
would give nearly 0 on a task that is learned well.

The Fisher is blind to an answer that the model rules out: a later task can raise its logit at no
cost, until it takes over. So `damping` adds the logits of random tokens to what is differentiated.
G then also weighs `damping` times the variance, over the vocabulary, of the logits' change.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import IGNORED, Batch, Rows
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import Model
from olora_ray.backbone.products import linear
from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.engine.batching import TokenBudget, lengths_of, share_of
from olora_ray.engine.memory import within_memory
from olora_ray.methods.base import State
from olora_ray.methods.constraints import kfac_term
from olora_ray.methods.parts.adapters import Earlier, adapted, by_shape, stacked
from olora_ray.methods.parts.grafts import linear_layers
from olora_ray.methods.parts.moments import Moment, OldTasks, Side, to_state
from olora_ray.settings.declarations import StatisticsSettings

MOST_ENTRIES = 2**29
"""The most matrix entries that are summed at once: 2 GB. A larger model takes several passes."""

_Key = tuple[str, Side]


def sampled_rows(stage: Stage, examples: Examples, count: int) -> Rows:
    """Choose the rows on which the statistics of `stage` are measured."""
    return np.random.default_rng(stage.seed_for("statistics")).permutation(len(examples))[:count]


def draw_answers(logits: Tensor, targets: Tensor, rows: Rows, stage: Stage) -> Tensor:
    """Draw a token from the model's distribution at each target position. Padding is `IGNORED`.

    Each row has random numbers of its own, so its batch makes no difference.
    """
    generators = (np.random.default_rng(stage.seed_for("answer", int(row))) for row in rows)
    shares = torch.from_numpy(np.stack([draws.random(targets.shape[1]) for draws in generators]))
    sums = logits.detach().softmax(dim=-1).cumsum(dim=-1)
    tokens = torch.searchsorted(sums, shares.to(sums)[..., None] * sums[..., -1:])[..., 0]
    return tokens.clamp(max=logits.shape[-1] - 1).where(targets != IGNORED, IGNORED)


def random_margins(logits: Tensor, targets: Tensor, rows: Rows, stage: Stage) -> Tensor:
    """Return the logit of a random token minus that of another, over √2. It is 0 on padding."""
    generators = (np.random.default_rng(stage.seed_for("outsider", int(row))) for row in rows)
    shape, size = (targets.shape[1], 2), logits.shape[-1]
    tokens = torch.from_numpy(np.stack([draws.integers(size, size=shape) for draws in generators]))
    one, other = logits.gather(-1, tokens.to(logits.device)).unbind(dim=-1)
    return (one - other).where(targets != IGNORED, 0) / math.sqrt(2)


def measure(
    model: Model,
    stage: Stage,
    examples: Examples,
    settings: StatisticsSettings,
    team: Team,
    budget: TokenBudget,
    *,
    per_token: bool = False,
) -> State:
    """Measure statistics on the model as it stands, without dropout.

    Every worker of the team calls this together.

    Args:
        per_token: whether to divide G by the number of the answers' tokens, and not of rows.
    """
    model.network.eval()
    rows, lengths = sampled_rows(stage, examples, settings.rows), lengths_of(examples)
    share = share_of(rows, lengths, team.rank, team.size)
    answers = sum(len(examples.targets[row]) for row in rows) if per_token else len(rows)
    moments: dict[_Key, Moment] = {}
    for layers in _passes(linear_layers(model.network, settings.target_modules)):
        attempt = partial(_summed, model, stage, examples, layers, settings.damping)
        # A worker with no rows still has to find out which projections share their input.
        sums = within_memory(attempt, share if len(share) else rows[:1], lengths, budget)
        for (name, side), products in sums.products.items():
            if not len(share):
                products.clear()
            divisor = None if side == "inputs" else answers
            moments[name, side] = products.moment(settings.directions(side), divisor, team)
        moments |= {(name, "inputs"): moments[first, "inputs"] for name, first in sums.same.items()}
    state: State = team.first(to_state, moments)
    return state


def forecast(
    model: Model, before: Sequence[State], after: Sequence[State], old_tasks: Sequence[State]
) -> float:
    """Return the `kfac` term of what a stage changed, given the LoRA states before and after it."""
    update = [state for state in after if not any(state is other for other in before)]
    # A method that goes on training one LoRA has replaced its parent's, so subtract that one.
    gone = [state for state in before if not any(state is other for other in after)]
    update += [state | {"scale": -state["scale"]} for state in gone]
    tasks, total = OldTasks(old_tasks, model.device), 0.0
    for names in by_shape(model.network, adapted(update[0])):
        new = stacked(update, names, model.device)
        old = Earlier(**vars(new), names=names, tasks=tasks)
        total += float(kfac_term(new, old.inputs, old.gradients))
    return total


class _Products:
    """Σ v·vᵀ over some vectors. While they are few, as a decoder's are, they are kept instead."""

    def __init__(self) -> None:
        self._count = 0
        self._vectors: list[Tensor] = []
        self._matrix: Tensor | None = None

    def add(self, vectors: Tensor) -> None:
        self._count += len(vectors)
        self._vectors.append(vectors)
        if self._count > vectors.shape[1] / 2:
            self._multiply()

    def clear(self) -> None:
        """Drop the vectors, but keep their width."""
        self._count = 0
        self._multiply().zero_()

    def moment(self, directions: int, divisor: int | None, team: Team) -> Moment:
        """Sum over the team, and divide by `divisor` or else by the number of vectors."""
        if self._matrix is None and team.size == 1:
            vectors = torch.cat(self._vectors).float()
            return Moment.of_rows(vectors / math.sqrt(divisor or self._count), directions)
        matrix = team.sum(self._multiply())
        total = divisor or team.sum(matrix.new_tensor(self._count))
        return Moment.leading(matrix.div_(total), directions)

    def _multiply(self) -> Tensor:
        """Multiply in the model's precision, and sum in fp32.

        The rounding of bf16 is far below the eigenvalues that a moment keeps.
        """
        while self._vectors:
            vectors = self._vectors.pop()
            product = linear(vectors.T, vectors.T)
            self._matrix = product.float() if self._matrix is None else self._matrix.add_(product)
        assert self._matrix is not None
        return self._matrix


@dataclass
class _Sums:
    """The products of real tokens, for the inputs and gradients of some projections."""

    products: dict[_Key, _Products] = field(default_factory=lambda: defaultdict(_Products))
    same: dict[str, str] = field(default_factory=dict)
    """For each projection, the name of the first projection that reads the same input."""

    def add(self, key: _Key, values: Tensor, real: Mapping[int, Tensor]) -> None:
        """Add the real tokens' values. `real` has their places, by the number of all tokens."""
        flat = values.detach().flatten(end_dim=-2)
        self.products[key].add(flat.index_select(0, real[len(flat)]))


def _summed(
    model: Model,
    stage: Stage,
    examples: Examples,
    layers: dict[str, nn.Linear],
    damping: float,
    batches: list[Rows],
) -> _Sums:
    sums = _Sums()
    for rows in batches:
        batch = Batch.of(examples, rows, model.device)
        inputs, gradients, masks = _trace(model, stage, batch, layers, damping)
        real = {mask.numel(): mask.flatten().nonzero()[:, 0] for mask in masks}
        readers: dict[int, str] = {}
        for name in layers:
            sums.same[name] = readers.setdefault(id(inputs[name]), name)
            if sums.same[name] == name:
                sums.add((name, "inputs"), inputs[name], real)
            sums.add((name, "gradients"), gradients[name], real)
    return sums


@torch.enable_grad()
def _trace(
    model: Model, stage: Stage, batch: Batch, layers: dict[str, nn.Linear], damping: float
) -> tuple[dict[str, Tensor], dict[str, Tensor], list[Tensor]]:
    """Return each projection's input and output gradient, and the masks of the real tokens."""
    inputs: dict[str, Tensor] = {}
    probes: dict[str, Tensor] = {}

    def note(name: str, _: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
        # No weight needs a gradient, so a zero that is added to the output receives it.
        inputs[name], probes[name] = arguments[0], output.new_zeros(()).requires_grad_()
        probes[name] = probes[name].expand_as(output)
        return output + probes[name]

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        logits, masks = model.traced_forward(batch)
    loss = token_losses(logits, draw_answers(logits, batch.targets, batch.rows, stage)).sum()
    if damping:
        loss += math.sqrt(damping) * random_margins(logits, batch.targets, batch.rows, stage).sum()
    gradients = torch.autograd.grad(loss, [*probes.values()], materialize_grads=True)
    return inputs, dict(zip(probes, gradients, strict=True)), masks


def _passes(layers: dict[str, nn.Linear]) -> Iterator[dict[str, nn.Linear]]:
    """Split the layers into parts whose matrices fit in memory together."""
    chosen: dict[str, nn.Linear] = {}
    entries = 0
    for name, layer in layers.items():
        own = layer.in_features**2 + layer.out_features**2
        # The layers of one block may share their input, so they stay in one pass.
        is_new_block = not any(_block(other) == _block(name) for other in chosen)
        if chosen and is_new_block and entries + own > MOST_ENTRIES:
            yield chosen
            chosen, entries = {}, 0
        chosen[name], entries = layer, entries + own
    yield chosen


def _block(name: str) -> str:
    return name.rpartition(".")[0]
