"""A run's states and base model, in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import safetensors.torch
import torch

from olora_ray.backbone.loading import load
from olora_ray.backbone.model import Model
from olora_ray.domain.stage import ModelSpec
from olora_ray.methods.base import State
from olora_ray.runs.models import ModelInfo, describe_model
from olora_ray.settings.declarations import Precision
from olora_ray.store.models import on_this_machine
from olora_ray.studies.lookup import TrainedRun
from olora_ray.utils.errors import InputError, StudyError


def history(run: TrainedRun, task: str | None = None) -> list[State]:
    """Load the states that make a run's model, or its model for `task`."""
    return [safetensors.torch.load(content) for content in run.weights(task)]


def untrained(run: TrainedRun, precision: Precision, device: torch.device) -> Model:
    """Load the model that a run started from."""
    with _base_of(run) as base:
        return load(replace(base, precision=precision), device, run.row.get("forward") or "auto")


def model_info(run: TrainedRun) -> ModelInfo:
    """Inspect the exact revision of the model that a run started from."""
    with _base_of(run) as base:
        info = describe_model(base, f"run {run.id}")
    if template := run.chat_template:
        info.tokenizer.chat_template = template
    return replace(info, stored_chat_frame=run.chat_frame)


@contextmanager
def _base_of(run: TrainedRun) -> Iterator[ModelSpec]:
    try:
        yield on_this_machine(run.files, run.base)
    except (OSError, ValueError, InputError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise StudyError(f"base model {run.base.source} cannot be loaded: {reason}") from None
