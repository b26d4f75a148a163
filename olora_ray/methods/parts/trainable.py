"""One set of weights that goes from task to task: all of the model's, or one LoRA."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, State
from olora_ray.methods.parts.adapters import adapted, by_shape, stacked
from olora_ray.methods.parts.lora import Lora


class Trainable:
    """The weights that a method such as SeqFT trains, installed in a network.

    It ignores a state's other keys, so a method may store more there. An empty state stands for the
    pretrained model.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network, self._lora = network, Lora(network)
        self._untouched: State = dict(network.named_parameters())
        self._device = next(network.parameters()).device
        names = {id(weight): name for name, weight in self._untouched.items()}
        self._places = defaultdict(list)  # A tied weight belongs to several layers.
        for layer in network.modules():
            for attribute, weight in layer.named_parameters(recurse=False):
                self._places[names[id(weight)]].append((layer, attribute))
        self._installed: State | None = self._untouched
        self._start: State = {}
        self._scale = 0.0

    def freeze(self, state: State) -> None:
        """Make the network answer with the weights of `state`, with nothing trainable."""
        is_whole = self._untouched.keys() <= state.keys()
        self._install(state if is_whole else self._untouched)
        self._lora.freeze([state] if adapted(state) else [])

    @torch.no_grad()
    def open(self, state: State, stage: Stage) -> None:
        """Start training from a copy of `state`, since other stages may build on it too."""
        self.freeze({})
        if stage.settings.trainable == "full":
            self._start = state or self._untouched
            self._install(self._start, trainable=True)
            return
        self._start, self._scale = state, stage.settings.alpha / stage.settings.rank
        self._lora.add(stage)
        for key, weight in self.live().items() if state else ():
            weight.copy_(state[key])

    def live(self) -> State:
        """Return the weights in training. Call this at each use: under ZeRO-3 it gathers them."""
        if not self._lora.layers:
            return {name: getattr(*places[0]) for name, places in self._places.items()}
        sides = ((name, side) for name in self._lora.layers for side in "AB")
        return {f"{name}.lora_{side}": self._lora.factor(name, side) for name, side in sides}

    def learned(self) -> Learned:
        """Return the weights in training as a state, with the norm of their change since `open`."""
        state = {key: weight.detach().to("cpu", copy=True) for key, weight in self.live().items()}
        if self._lora.layers:
            state["scale"] = torch.tensor([self._scale])
            return Learned(state, self._lora_distance(state))
        changes = [(state[name] - self._start[name].cpu()).norm() for name in state]
        return Learned(state, float(torch.stack(changes).norm()))

    def _lora_distance(self, state: State) -> float:
        """Return ‖ΔW_new − ΔW_old‖, as the norm of both adapters joined, the old one negated."""
        both = [state, self._start | {"scale": -self._start["scale"]}] if self._start else [state]
        groups = by_shape(self._network, adapted(state))
        square = sum(stacked(both, names, self._device).squared_norm() for names in groups)
        return float(max(float(square), 0) ** 0.5)

    def _install(self, state: State, *, trainable: bool = False) -> None:
        if state is self._installed and not trainable:
            return
        self._lora.freeze([])
        self._installed = None
        for name, places in self._places.items():
            weight: Tensor = state[name].detach().to(self._device, copy=trainable)
            parameter = nn.Parameter(weight, requires_grad=trainable)
            for layer, attribute in places:
                setattr(layer, attribute, parameter)
        self._installed = None if trainable else state
