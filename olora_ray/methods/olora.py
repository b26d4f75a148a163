"""O-LoRA (Wang et al., 2023, arXiv 2310.14152), and later constraints on its stack of adapters.

Each task trains a new LoRA on top of the frozen earlier ones, with

    loss = cross-entropy + λ1 · constraint + λ2 · size.

A projection may also keep the new A out of the old tasks' inputs altogether.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, State
from olora_ray.methods.constraints import Penalty
from olora_ray.methods.parts.adapters import Earlier, Factors, by_shape, stacked, subspace_overlap
from olora_ray.methods.parts.lora import Lora
from olora_ray.methods.parts.moments import TASKS_WORTH, OldTasks, from_state
from olora_ray.methods.parts.projections import inflora_factor, protected_directions
from olora_ray.plugins.registry import CONSTRAINTS
from olora_ray.settings.declarations import StageSettings, StatisticsSettings


@dataclass(frozen=True)
class _Group:
    """Projections of one shape, whose new factors are stacked and penalised together."""

    lora: Lora
    names: list[str]
    old: Factors | None
    constraint: Penalty
    scale: Tensor

    def new(self) -> Factors:
        a, b = (torch.stack([self.lora.factor(n, side) for n in self.names]) for side in "AB")
        return Factors(a, b, self.scale)


class OLoRA(Method):
    """A state holds one task's LoRA. The model is the sum of the LoRAs of its history."""

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self._lora = Lora(model.network)
        self._groups: list[_Group] = []
        self._settings = StageSettings()
        self._old_tasks: OldTasks | None = None
        self._new_task: State = {}

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        spec = CONSTRAINTS[settings.constraint]
        forms = {name for other in CONSTRAINTS.values() if not other.plugin for name in other.uses}
        if settings.lambda1 == 0 or (position == 1 and spec.looks_back):
            settings = settings.without("lambda1", "constraint", *forms, *spec.settings)
        elif not spec.plugin:  # A plug-in may read any of them.
            settings = settings.without(*forms.difference(spec.uses))
        if position == 1 and settings.projection != "inflora":
            settings = settings.without("projection")
        if position == 1 or settings.projection == "none":
            settings = settings.without("energy")
        if not CONSTRAINTS[settings.constraint].statistics:  # A projection reads only the inputs.
            settings = settings.without("statistics_damping")
        if not OLoRA.needs_statistics(settings):
            settings = settings.without("statistics_rows", "statistics_rank")
        return settings

    @staticmethod
    def needs_statistics(settings: StageSettings) -> bool:
        return CONSTRAINTS[settings.constraint].statistics or settings.projection != "none"

    def use_statistics(
        self, stage: Stage, old: Sequence[State], measure: Callable[[StatisticsSettings], State]
    ) -> None:
        self._old_tasks = OldTasks(old, self.model.device)
        if stage.settings.projection == "inflora":
            # The new task's leading directions are mostly old ones, so measure more than usual.
            usual = stage.settings.statistics
            count = max(TASKS_WORTH * usual.rank, stage.settings.rank)
            self._new_task = measure(replace(usual, rank=count))

    def restore(self, history: Sequence[State]) -> None:
        self._groups = []
        self._lora.freeze(history)

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self.restore(history)
        self._lora.add(stage)
        self._settings, device = stage.settings, self.model.device
        if stage.settings.projection != "none":
            self._project(stage)
        rank, alpha = stage.settings.rank, stage.settings.alpha
        scale = torch.full((rank,), alpha / rank, device=device)
        for names in by_shape(self.model.network, self._lora.layers):
            old = None
            if history:
                factors = stacked(history, names, device)
                old = Earlier(**vars(factors), names=names, tasks=self._old_tasks)
            elif self._old_tasks:  # `protect` gives the first task statistics, but no adapters.
                a, b = (
                    torch.stack([self._lora.factor(n, s) for n in names]).detach() for s in "AB"
                )
                old = Earlier(a[:, :0], b[..., :0], scale[:0], names, self._old_tasks)
            constraint = CONSTRAINTS[stage.settings.constraint].build(old, stage)
            self._groups.append(_Group(self._lora, names, old, constraint, scale))
        self._old_tasks, self._new_task = None, {}

    def _project(self, stage: Stage) -> None:
        assert self._old_tasks is not None
        for name, layer in self._lora.layers.items():
            old = self._old_tasks.moment(name, "inputs", layer.in_features)
            protected = protected_directions(old, stage, name)
            if stage.settings.projection == "inflora":
                new = from_state(self._new_task, name, "inputs", self.model.device)
                self._lora.fix(name, inflora_factor(new, protected, stage.settings.rank))
            else:
                self._lora.project(name, protected)

    def penalties(self) -> Sequence[Tensor]:
        terms = [
            torch.stack([group.constraint(new := group.new()), new.size()])
            for group in self._groups
        ]
        orthogonality, size = torch.stack(terms).sum(dim=0)
        return orthogonality, size

    @torch.no_grad()
    def end(self) -> Learned:
        pairs = [(group, group.new()) for group in self._groups]
        norm = sum(float(new.squared_norm()) for _, new in pairs) ** 0.5
        wanted = self._settings.update_norm
        stretch = wanted / norm if wanted is not None and norm > 0 else 1.0
        state = {"scale": pairs[0][1].scale[:1].cpu().clone()}
        for group, new in pairs:
            for name, a, b in zip(group.names, new.a.cpu(), new.b.cpu(), strict=True):
                state[f"{name}.lora_A"], state[f"{name}.lora_B"] = a.clone(), b * stretch
        overlaps = [
            subspace_overlap(g.old.a, new.a) for g, new in pairs if g.old and len(g.old.scale)
        ]
        overlap = float(torch.cat(overlaps).mean()) if overlaps else 0.0
        return Learned(state, norm * stretch, overlap)
