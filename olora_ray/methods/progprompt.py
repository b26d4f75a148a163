"""Progressive Prompts (Razdaibiedina et al., 2023, arXiv 2301.12314).

Each task trains a soft prompt that goes before the frozen earlier ones. It is answered with the
prompts up to its own, so it needs the task id and forgets nothing.
"""

from collections.abc import Sequence

from torch import nn

from olora_ray.backbone.layers import embedding_width
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, State
from olora_ray.methods.parts.prompts import OnePrompt, sampled_words
from olora_ray.settings.declarations import StageSettings


class ProgPrompt(Method):
    """A state holds one task's soft prompt."""

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        return settings.prompt_length * embedding_width(network)

    @classmethod
    def prompt_tokens(cls, settings: StageSettings, stages: int) -> int:
        return stages * settings.prompt_length

    def restore(self, history: Sequence[State]) -> None:
        prompts = [state["prompt"] for state in reversed(history)]
        self.model.soft_prompt = OnePrompt(self.model.device, *prompts) if prompts else None

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        length, seed = stage.settings.prompt_length, stage.seed_for("prompt")
        self._start = sampled_words(self.model, length, seed)
        earlier = [state["prompt"] for state in reversed(history)]
        self._prompt = OnePrompt(self.model.device, self._start, *earlier, trainable=True)
        self.model.soft_prompt = self._prompt

    def end(self) -> Learned:
        prompt = self._prompt.trained()
        return Learned({"prompt": prompt}, float((prompt - self._start).norm()))
