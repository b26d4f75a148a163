"""How much memory one worker needs, estimated from the model's shapes before it is loaded.

The factors were set from T5-large on a CPU. docs/results/performance.md compares the
estimates with what workers took.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from olora_ray.domain.stage import Stage
from olora_ray.runs.cursor import PlannedRun
from olora_ray.runs.estimates import state_bytes, statistics_bytes
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import Precision

_LIBRARY_BYTES = 0.9e9
_CUDA_LIBRARY_BYTES = 3e9
_TRAINING_TOKENS = 1536
"""The size of a micro-batch on a CPU, unless `token_budget` sets it."""
_WEIGHT_COPIES = 1.5
"""On a CPU, adapted layers keep their untouched weights, and feed-forward layers a transpose."""
_USUAL_WEIGHT_SHARE, _USUAL_INPUT_SHARE = 0.21, 0.28
"""The shares of T5-large's `q` and `v`, whose adapters the other factors already allow for."""
_ADAPTER_INPUT_COPIES = 2
"""An adapter keeps its input for the backward pass, and dropout's mask of it."""
_FULL_TRAINING_COPIES = 3.2
"""Weights, gradients, and the untouched weights. The optimizer's moments come on top."""
_SAVING_COPIES = 2
"""While safetensors turns a state into bytes, it holds two more copies of it."""
_CHECKPOINTED_SHARE = 1 / 8
_MOST_MATRIX_BYTES = 2**31
"""The most that statistics sum up in one pass."""
_MATRIX_COPIES = 2.5
"""The whole matrices, the inputs and gradients that go into them, and the old tasks' sums."""


@dataclass(frozen=True)
class WorkerMemory:
    """The bytes that one worker needs."""

    host: float
    gpu: float = 0.0
    """Without activations: a micro-batch shrinks until those fit."""


def worker_memory(
    planner: Planner, runs: Sequence[Run], *, on_gpu: bool, in_turn: int = 1
) -> WorkerMemory:
    """Estimate what the most demanding of these runs needs, where so many go `in_turn`."""
    one_of_each = {(run.settings, run.order): run for run in runs}.values()
    needs = [_of_run(planner, run, on_gpu, in_turn) for run in one_of_each]
    return WorkerMemory(max(need.host for need in needs), max(need.gpu for need in needs))


def _one_of_each_rank(planned: PlannedRun) -> Iterable[Stage]:
    """Pick one stage for each rank, since counting a state's entries walks the whole model."""
    return {stage.settings.rank: stage for stage in planned.stages}.values()


def _adapted_shapes(planner: Planner, settings: Settings) -> list[tuple[int, int]]:
    if "target_modules" in settings.unused:
        return []
    return planner.shapes(settings.model, settings.target_modules)


def _weight_copies(
    planner: Planner, settings: Settings, precision: Precision, on_gpu: bool
) -> float:
    """Count how many times a worker holds the model's weights."""
    from olora_ray.methods.parts.optimizers import OPTIMIZERS

    if settings.trains_all:
        return _FULL_TRAINING_COPIES + max(OPTIMIZERS[name].moments for name in settings.optimizer)
    copied = 0.0
    if precision == "fp32":  # Earlier adapters are folded only into copies of fp32 weights.
        adapted = sum(outputs * inputs for outputs, inputs in _adapted_shapes(planner, settings))
        copied = adapted / planner.model(settings.model).skeleton.num_parameters()
    return 1 + copied if on_gpu else _WEIGHT_COPIES + max(copied - _USUAL_WEIGHT_SHARE, 0)


def _of_run(planner: Planner, run: Run, on_gpu: bool, in_turn: int) -> WorkerMemory:
    settings, planned = run.settings, planner.plan(run)
    model = planner.model(settings.model)
    one_copy = model.skeleton.num_parameters() * (2 if planned.base.precision == "bf16" else 4)
    weights = one_copy * _weight_copies(planner, settings, planned.base.precision, on_gpu)
    weights += sum(4 * m.skeleton.num_parameters() for m in planner.helpers(settings).values())

    state = max(
        (state_bytes(planner, settings, stage) for stage in _one_of_each_rank(planned)), default=0
    )
    stages, past = len(planned.stages), planned.past
    states_held = 2 if settings.method_spec.last_state_only else stages + len(past.links)
    history = states_held * state
    history += (stages + len(past.protected)) * statistics_bytes(planner, settings)
    history *= 1 if settings.trains_all else in_turn

    saving = _SAVING_COPIES * state

    matrices = 0.0
    if settings.keeps_statistics or settings.forecast:
        shapes = planner.shapes(settings.model, settings.target_modules)
        entries = sum(outputs**2 + inputs**2 for outputs, inputs in shapes)
        matrices = _MATRIX_COPIES * min(4 * entries, _MOST_MATRIX_BYTES)
    if on_gpu:
        return WorkerMemory(_CUDA_LIBRARY_BYTES + history + saving, weights + matrices)

    # The backward pass keeps about one number for each input of each linear layer. An
    # encoder-decoder model has half of its layers in the decoder, which sees few tokens.
    adapted = sum(inputs for _, inputs in _adapted_shapes(planner, settings))
    further = max(adapted - _USUAL_INPUT_SHARE * model.linear_inputs, 0)
    kept = model.linear_inputs + _ADAPTER_INPUT_COPIES * further
    activations = 4.0 * (settings.token_budget or _TRAINING_TOKENS) * kept
    activations *= 1 if model.is_decoder_only else 0.5
    activations *= _CHECKPOINTED_SHARE if settings.gradient_checkpointing else 1
    # By the time of saving, only the untouched and the trained weights are left.
    peak = max(weights + matrices + activations, 2 * one_copy + saving)
    return WorkerMemory(_LIBRARY_BYTES + history + peak)
