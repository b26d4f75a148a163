"""Remembering Transformer (Sun et al., 2024, arXiv 2404.07518).

Each task gets a LoRA and a linear low-rank autoencoder. A row goes to the adapter of the task
whose autoencoder reconstructs it best. At `capacity`, the old adapter that is nearest to the new
task is distilled into the new one, which takes over its tasks:

    loss = cross-entropy on the new rows + squared error of the probabilities on the stored rows
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.layers import embedding_width
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Diagnostic
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, Probe, State, trained_entries
from olora_ray.methods.parts.grafts import count
from olora_ray.methods.parts.lora import Lora
from olora_ray.methods.parts.stored_rows import read_rows, write_rows
from olora_ray.settings.declarations import StageSettings


class Remembering(Method):
    """A state holds a LoRA, an autoencoder, any stored rows, and `owners`.

    `owners` gives, for each task so far, the stage whose adapter answers it.
    """

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self._lora = Lora(model.network)

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        stores = settings.capacity is not None
        return settings if stores else replace(settings, memory_rows=StageSettings.memory_rows)

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        width = embedding_width(network)
        return trained_entries(network, settings) + min(settings.router_rank, width) * width

    @staticmethod
    def replayed_rows(settings: StageSettings, earlier: Sequence[int]) -> int:
        """Estimate the stored rows of the adapter that is replaced, if one is."""
        if settings.capacity is None or len(earlier) < settings.capacity:
            return 0
        return min(settings.memory_rows, sum(earlier) // settings.capacity)

    def restore(self, history: Sequence[State]) -> None:
        self._teacher: Model | None = None
        self._lora.freeze(history[-1:])

    def answering(self, history: Sequence[State], examples: Examples) -> Iterator[Examples]:
        routes = self.routes(history, examples) if history else np.zeros(len(examples), int)
        for owner in np.unique(routes):
            self.restore(history[owner : owner + 1])
            yield examples.subset(np.flatnonzero(routes == owner))

    def routes(self, history: Sequence[State], examples: Examples) -> np.ndarray:
        """Return for each row the stage whose adapter answers it."""
        errors = _errors(history, self._features(examples))
        routes: np.ndarray = self.team.broadcast(history[-1]["owners"][errors.argmin(1)].numpy())
        return routes

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self._history, self._stage = history, stage

    def rows(self, examples: Examples) -> Examples:
        """Add the new adapter, and return the task's rows with any stored ones to distil on.

        This cannot happen in `begin`, since the rows decide which old adapter is replaced.
        """
        history, settings = self._history, self._stage.settings
        features, new = self._features(examples), len(history)
        owners = history[-1]["owners"] if history else torch.zeros(0, dtype=torch.int64)
        self._own_rows, self._stored = len(examples), Examples.of([], [])
        self.restore([])
        if settings.capacity and len(owners.unique()) >= settings.capacity:
            nearest = int(_errors(history, features).mean(dim=0).argmin())
            old = int(owners[self.team.broadcast(nearest)])
            self.restore([history[old]])
            self._teacher, self._stored = self.model.snapshot(), read_rows("memory", history[old])
            owners = owners.masked_fill(owners == old, new)
        self._lora.freeze([])
        self._lora.add(self._stage)
        # No linear autoencoder of this rank reconstructs better than the leading singular vectors.
        basis = torch.linalg.svd(features, full_matrices=False).Vh[: settings.router_rank]
        self._extra = {
            "autoencoder": self.team.broadcast(basis.contiguous()),
            "owners": torch.cat([owners, torch.tensor([new])]),
        }
        self._extra |= self._next_memory(examples, int((owners == new).sum()))
        return Examples.joined([examples, self._stored])

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        return 1.0, 0.0

    def losses(self, batch: Batch) -> Sequence[Tensor]:
        if self._teacher is None:
            return super().losses(batch)
        logits = self.model.forward(batch)
        is_new = torch.from_numpy(batch.rows < self._own_rows).to(logits.device)[:, None]
        with torch.no_grad():
            wanted = self._teacher.forward(batch).softmax(dim=-1)
        errors = (logits.softmax(dim=-1) - wanted).square().sum(dim=-1)
        fit = (token_losses(logits, batch.targets) * is_new).sum()
        return [fit, (errors * (~is_new & (batch.targets != IGNORED))).sum()]

    def end(self) -> Learned:
        adapter = self._lora.learned(self._stage)
        replaces = self._teacher is not None
        facts = {
            "added_parameters": self._extra["autoencoder"].numel()
            + (0 if replaces else count(adapter.state) - 1),
            "replayed_rows": len(self._stored),
            "stored_rows": len(self._extra["memory:sources"]) - len(self._stored),
        }
        return replace(adapter, state=adapter.state | self._extra, facts=facts)

    def inspect(self, history: Sequence[State], probe: Probe) -> list[Diagnostic]:
        routes, owners = self.routes(history, probe.examples), history[-1]["owners"].tolist()
        found = [Diagnostic("routed to", float(np.mean(routes == n)), n + 1) for n in set(owners)]
        right = owners[probe.learned_at]
        self.restore([history[right]])
        is_right = routes == right
        correct = probe.answers.scores[is_right].sum()
        if not is_right.all():
            correct += probe.score(probe.examples.subset(np.flatnonzero(~is_right))).scores.sum()
        return [
            *found,
            Diagnostic("routing accuracy", 100 * float(is_right.mean())),
            Diagnostic("accuracy under perfect routing", 100 * float(correct) / len(routes)),
        ]

    def _features(self, examples: Examples) -> Tensor:
        """Return the mean over each row's tokens of their embeddings' sigmoid: (rows, width)."""
        table = self.model.network.get_input_embeddings().weight.detach()
        rows = [table[torch.from_numpy(source).long()] for source in examples.sources]
        return torch.stack([row.float().sigmoid().mean(dim=0) for row in rows]).cpu()

    def _next_memory(self, examples: Examples, old_tasks: int) -> State:
        """Store up to `memory_rows` rows for the new adapter, shared evenly among its tasks."""
        settings = self._stage.settings
        room = settings.memory_rows if settings.capacity else 0
        rng = np.random.default_rng(self._stage.seed_for("memory"))
        own = rng.permutation(len(examples))[: -(-room // (old_tasks + 1))]
        old = rng.permutation(len(self._stored))[: room - len(own)]
        kept = Examples.joined([self._stored.subset(old), examples.subset(own)])
        return write_rows("memory", kept)


def _errors(history: Sequence[State], features: Tensor) -> Tensor:
    """Return the squared error of each task's autoencoder on each row: (rows, tasks)."""
    bases = [state["autoencoder"] for state in history]
    return torch.stack([(features - features @ b.T @ b).square().sum(dim=1) for b in bases], dim=1)
