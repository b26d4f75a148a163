"""A skill library in the style of Voyager (Wang et al., 2023, arXiv 2305.16291).

A skill is a weighted sum of LoRAs, filed under the embedding of its task's description: the
prompt without the row. A new task trains one more LoRA on top of the nearest skills. A row is
answered by the skill with its description, or else by the nearest ones together.

The curriculum and the retries are a search strategy: see `search/strategies/curriculum.py`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Diagnostic
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, Probe, State
from olora_ray.methods.parts.grafts import count
from olora_ray.methods.parts.lora import Lora

_SAME = 1 - 1e-5  # the cosine of a description with itself, within rounding
_TEMPERATURE = 0.1


class Voyager(Method):
    """A state holds one task's LoRA, its embedded `description`, and its skill.

    The skill is stored under the key `recipe`, as a weight for the LoRA of each stage so far.
    `size` leaves out these two short vectors, whose lengths the settings do not decide.
    """

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self._lora = Lora(model.network)

    def restore(self, history: Sequence[State]) -> None:
        self._compose(history, history[-1]["recipe"] if history else torch.zeros(0))

    def answering(self, history: Sequence[State], examples: Examples) -> Iterator[Examples]:
        skills = int(history[-1]["skills"]) if history else 0
        for description, rows in self._described(examples).items():
            self._compose(
                history, _lora_weights(history, self._retrieve(history, description, skills))
            )
            yield examples.subset(np.array(rows))

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self._history, self._stage = history, stage

    def rows(self, examples: Examples) -> Examples:
        """Add the new adapter on top of the nearest skills.

        This cannot happen in `begin`, since the task's description comes from the rows.
        """
        described, skills = self._described(examples), self._stage.settings.skills
        description = max(described, key=lambda text: len(described[text]))
        start = _lora_weights(self._history, self._retrieve(self._history, description, skills))
        if skills == 0:
            start = torch.zeros_like(start)
        self._compose(self._history, start)
        self._lora.add(self._stage)
        self._extra = {
            "description": self.model.embedder()([description])[0],
            "recipe": torch.cat([start, torch.ones(1)]),
            "skills": torch.tensor([skills]),
        }
        return examples

    def end(self) -> Learned:
        own = self._lora.learned(self._stage)
        facts = {"added_parameters": count(own.state) - 1}
        return replace(own, state=own.state | self._extra, facts=facts)

    def inspect(self, history: Sequence[State], probe: Probe) -> list[Diagnostic]:
        weights = history[probe.learned_at]["recipe"].tolist()
        return [Diagnostic("skill weight", weight, n) for n, weight in enumerate(weights, start=1)]

    def _described(self, examples: Examples) -> dict[str, list[int]]:
        """Group the indices of the rows by their description."""
        rows = defaultdict(list)
        for row in range(len(examples)):
            rows[self.model.text(examples.template(row))].append(row)
        return rows

    def _retrieve(self, history: Sequence[State], description: str, skills: int) -> Tensor:
        """Return a weight for each skill, by its nearness to `description`. They sum to 1."""
        if not history:
            return torch.zeros(0)
        keys = torch.stack([state["description"] for state in history])
        cosines: Tensor = self.team.broadcast(keys @ self.model.embedder()([description])[0])
        if (same := (cosines >= _SAME).float()).any():
            return same / same.sum()
        nearest, picks = cosines.topk(min(max(skills, 1), len(history)))
        return torch.zeros_like(cosines).scatter(0, picks, (nearest / _TEMPERATURE).softmax(0))

    def _compose(self, history: Sequence[State], weights: Tensor) -> None:
        """Make the model the weighted sum of the LoRAs of `history`."""
        pairs = zip(history, weights.tolist(), strict=False)
        self._lora.freeze([s | {"scale": s["scale"] * weight} for s, weight in pairs if weight])


def _lora_weights(history: Sequence[State], skill_weights: Tensor) -> Tensor:
    """Turn a weight for each skill into a weight for each LoRA."""
    total = torch.zeros(len(history))
    for state, weight in zip(history, skill_weights, strict=True):
        total[: len(state["recipe"])] += weight * state["recipe"]
    return total
