"""What MoV and MoLoRA share (Zadouri et al., 2023, arXiv 2309.05444).

In each adapted layer a softmax router mixes all experts, token by token. The same routers and
experts learn each task in turn.
"""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Diagnostic
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, Probe, State
from olora_ray.methods.parts.grafts import Graft, Grafts, by_layer, count, normal
from olora_ray.settings.declarations import StageSettings


class Experts(Graft):
    """The experts of one layer, with the router that mixes them."""

    router: Tensor

    def shares(self, inputs: Tensor) -> Tensor:
        """Return the router's weights, in fp32 as in the paper, since rounding upsets a router."""
        with torch.autocast(inputs.device.type, enabled=False):
            return linear(inputs.float(), self.router).softmax(dim=-1)


class Mixture(Method):
    """The base class of methods whose state is one set of routers and experts."""

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self.layers = Grafts(model)

    @staticmethod
    @abstractmethod
    def targets(network: nn.Module, settings: StageSettings) -> dict[str, nn.Linear]:
        """Return the layers that get experts, by name."""

    @staticmethod
    @abstractmethod
    def new_experts(name: str, layer: nn.Linear, settings: StageSettings, seed: int) -> State:
        """Return the initial weights of one layer's experts, without its router."""

    @abstractmethod
    def graft(self, name: str, base: nn.Linear, weights: State, stage: Stage | None) -> Experts:
        """Wrap `base` in its experts. They are frozen unless a `stage` will train them."""

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        return sum(
            settings.experts * layer.in_features + count(cls.new_experts(name, layer, settings, 0))
            for name, layer in cls.targets(network, settings).items()
        )

    def restore(self, history: Sequence[State]) -> None:
        self._install(history[-1] if history else {}, None)

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self.layers.clear()
        self._is_first = not history
        self._start = history[-1] if history else self._first_state(stage)
        self._install(self._start, stage)

    def end(self) -> Learned:
        state = self.layers.state()
        change = torch.stack([(state[key] - self._start[key]).norm() for key in state]).norm()
        facts = {"added_parameters": count(state) if self._is_first else 0}
        return Learned(state, float(change), facts=facts)

    def inspect(self, history: Sequence[State], probe: Probe) -> list[Diagnostic]:
        self.restore(history)
        return self.layers.mean_shares("expert load", probe.examples)

    def _install(self, state: State, stage: Stage | None) -> None:
        self.layers.clear()
        for name, weights in by_layer(state).items():
            base = self.model.network.get_submodule(name)
            self.layers.put({name: self.graft(name, base, weights, stage)})

    def _first_state(self, stage: Stage) -> State:
        state, settings = State(), stage.settings
        for name, layer in self.targets(self.model.network, settings).items():
            weights = self.new_experts(name, layer, settings, stage.seed_for("experts", name))
            seed = stage.seed_for("router", name)
            weights["router"] = normal(seed, settings.experts, layer.in_features)
            state |= {f"{name}:{key}": value for key, value in weights.items()}
        return state
