"""One stock PEFT LoRA in training, on top of frozen ones."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from peft import LoraConfig, LoraModel
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from olora_ray.backbone.layers import is_multimodal, projections
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, State
from olora_ray.methods.parts.adapters import by_shape, stacked
from olora_ray.methods.parts.merging import AdapterMerger
from olora_ray.methods.parts.projections import FixedFactor, ProjectedFactor
from olora_ray.utils.errors import InputError

_ADAPTER, _CPU = "new", torch.device("cpu")


class Lora:
    """The LoRAs on a network: any frozen ones folded into its weights, and one in training."""

    def __init__(self, network: nn.Module) -> None:
        self.layers: dict[str, Any] = {}
        """The projections in training, by name."""
        self._network, self._merger = network, AdapterMerger(network)
        self._tuner: LoraModel | None = None

    def freeze(self, history: Sequence[State]) -> None:
        """Drop the adapter in training, and fold in those of `history`."""
        if self._tuner is not None:
            self._tuner.unload()
            self._tuner, self.layers = None, {}
        self._merger.fold(history)

    def add(self, stage: Stage) -> None:
        """Add a new adapter to train. It changes nothing yet."""
        settings = stage.settings
        _check_targets(self._network, targets := list(settings.target_modules))
        if is_multimodal(self._network):  # Its other towers have layers of the same names.
            targets = list(projections(self._network, targets))
        config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.lora_dropout,
            target_modules=targets,
        )
        self._tuner = LoraModel(self._network, config, _ADAPTER)
        self.layers = {n: m for n, m in self._network.named_modules() if isinstance(m, LoraLayer)}
        for name, layer in self.layers.items():
            _initialise(layer, stage.seed_for("lora_A", name))
            # PEFT would cast a bf16 input to fp32, only for autocast to cast it back.
            layer.cast_input_dtype_enabled = False

    def factor(self, name: str, side: str) -> Tensor:
        """Return a projection's "A" or "B". Call this at each use: under ZeRO-3 it gathers them."""
        layer = getattr(self.layers[name], f"lora_{side}")[_ADAPTER]
        return layer.weight if isinstance(layer, nn.Linear) else layer.factor()

    def project(self, name: str, protected: Tensor) -> None:
        """Keep a projection's A out of the `protected` directions from here on."""
        factors = self.layers[name].lora_A
        factors[_ADAPTER] = ProjectedFactor(factors[_ADAPTER].weight, protected)

    def fix(self, name: str, a: Tensor) -> None:
        """Set a projection's A, and train only its B."""
        self.layers[name].lora_A[_ADAPTER] = FixedFactor(a)

    def learned(self, stage: Stage) -> Learned:
        """Return the adapter in training as a state, with the norm of its update."""
        state = {"scale": torch.tensor([stage.settings.alpha / stage.settings.rank])}
        for name, side in product(self.layers, "AB"):
            state[f"{name}.lora_{side}"] = self.factor(name, side).detach().to("cpu", copy=True)
        groups = by_shape(self._network, self.layers)
        square = sum(stacked([state], names, _CPU).squared_norm() for names in groups)
        return Learned(state, float(square) ** 0.5)


def _check_targets(model: nn.Module, targets: Sequence[str]) -> None:
    """Refuse a target that is no linear layer.

    PEFT is content if just one target matches, and would adapt layers that cannot be folded.
    """
    for target in targets:
        if not projections(model, [target]):
            known = ", ".join(sorted({name.rpartition(".")[2] for name in projections(model)}))
            raise InputError(
                f"target_modules has {target!r}, but the model's linear layers are: {known}."
            )


@torch.no_grad()
def _initialise(layer: Any, seed: int) -> None:
    """Draw A as PEFT does (Kaiming-uniform), but in fp32 and from the projection's own seed.

    Siblings of different rank thereby share the rows that they both have, on any device.
    """
    a = layer.lora_A[_ADAPTER].float().weight
    layer.lora_B[_ADAPTER].float()
    draw = torch.rand(a.shape, generator=torch.Generator().manual_seed(seed))
    a.copy_((2 * draw - 1) * a.shape[1] ** -0.5)
