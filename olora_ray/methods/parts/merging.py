"""Make earlier adapters part of the frozen model, so that task 100 costs what task 1 does."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from olora_ray.backbone.layers import LinearWithHistory
from olora_ray.backbone.products import Linear
from olora_ray.methods.base import State
from olora_ray.methods.parts.adapters import adapted, joined


class AdapterMerger:
    """A merger folds the adapters of a history into a model, always from its original weights."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._untouched: dict[str, nn.Module] = {}
        self._history: Sequence[State] | None = ()

    @torch.no_grad()
    def fold(self, history: Sequence[State]) -> None:
        if self._history is not None and list(map(id, history)) == list(map(id, self._history)):
            return
        self._history = None  # Unknown until the end, since memory may run out half-way.
        for name, layer in self._untouched.items():
            self._model.set_submodule(name, layer)
        for name in sorted({name for state in history for name in adapted(state)}):
            base = self._model.get_submodule(name)
            assert isinstance(base, nn.Linear | nn.Embedding)
            self._untouched[name] = base
            a, b, scale = (part.to(base.weight.device) for part in joined(history, name))
            self._model.set_submodule(name, _with_update(base, a, b * scale))
        self._history = tuple(history)


def _with_update(base: nn.Linear | nn.Embedding, a: Tensor, b: Tensor) -> nn.Module:
    if isinstance(base, nn.Embedding):  # Only a user's adapter has one. Embeddings are in fp32.
        updated = nn.Parameter(torch.addmm(base.weight, a.T, b.T), requires_grad=False)
        return deepcopy(base, {id(base.weight): updated})
    if base.weight.dtype != torch.float32:
        return LinearWithHistory(base, a, b)
    folded = Linear(base.in_features, base.out_features, bias=False, device="meta")
    folded.weight = nn.Parameter(torch.addmm(base.weight, b, a), requires_grad=False)
    folded.bias = base.bias
    return folded
