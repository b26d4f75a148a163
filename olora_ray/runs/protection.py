"""Decide whose statistics a run reads, and refuse a constraint that would have none."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from olora_ray.domain import ids
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Split
from olora_ray.domain.past import EarlierTask, Foresight, Past, Protected
from olora_ray.methods import method_class
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.earlier_rows import READING, EarlierRows
from olora_ray.runs.origin import Origin
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import StageSettings, StatisticsSettings
from olora_ray.store.stages import StageStore
from olora_ray.utils.errors import InputError
from olora_ray.utils.text import listed

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

_STAND_IN = "--set protect=[TASK], where TASK has some rows like"

log = logging.getLogger(__name__)


def statistics_needed(
    settings: Settings, stages: Sequence[StageSettings]
) -> list[StatisticsSettings]:
    """List the kinds of statistics that a run would read on any task but a first."""
    method = method_class(settings.method)
    acting = (method.in_effect(own, 2) for own in stages)
    needed = [stages[0].statistics] if settings.forecast else []
    return needed + [own.statistics for own in acting if method.needs_statistics(own)]


class Protection:
    """Knows which earlier tasks have statistics, or still have the rows to measure them on."""

    def __init__(
        self, origin: Origin | None, store: StageStore, datasets: Datasets, model: "ModelInfo"
    ) -> None:
        self._origin, self._store, self._datasets, self._model = origin, store, datasets, model
        self.rows = EarlierRows(origin.past if origin else Past(""), datasets, model)
        self.stored = cache(self._is_stored)
        self._say = cache(log.info)

    def can_have(self, one: Protected, settings: StatisticsSettings) -> bool:
        """Say whether a task's statistics are stored and whole, or can be measured."""
        return self.stored(one, settings) or self.rows.has(one.rows)

    def of(
        self,
        past: Past,
        settings: Settings,
        needed: Collection[StatisticsSettings],
        protect: Sequence[str],
    ) -> tuple[Past, tuple[str, ...]]:
        """Return `past` with the tasks that the run protects, and what ids must say of those.

        Args:
            protect: the tasks of that setting. They may stand in for any that lack statistics.
        """
        lacking = [p for p in past.protected if not all(self.can_have(p, own) for own in needed)]
        if lacking and (not protect or settings.forecast):
            raise self._refusal(lacking, needed)
        if lacking:
            self._say("%s stands in for %s.", listed(protect), listed(_names(lacking)))
        past = replace(past, protected=tuple(p for p in past.protected if p not in lacking))
        for task in protect:
            past = self._protecting(past, task, settings)
        stand_ins = [one.holder for one in past.protected if not one.was_learned]
        if past.has_adapter and settings.keeps_statistics and not stand_ins:
            raise InputError(
                f"--init-adapter brought no statistics, so {settings.form} would not protect what "
                "that adapter has learned.\nIf olora-ray trained it, export it with --statistics "
                f"and give that as --after. Otherwise add {_STAND_IN} the adapter's own."
            )
        return past, (*stand_ins, *(one.holder for one in lacking))

    def foresight(
        self,
        past: Past,
        settings: Settings,
        usual: StatisticsSettings,
        scored: Sequence[Evaluation],
        splits: Sequence[Split],
    ) -> Foresight | None:
        """Choose the earlier tasks to forecast: those that lack rows, or with `forecast` all."""
        have = {(evaluation.task, evaluation.split) for evaluation in scored}
        unscored = {t for t in past.learned if not all((t, split) in have for split in splits)}
        wanted = set(past.learned) if settings.forecast else unscored
        chosen = tuple(p for p in past.protected if p.was_learned and wanted.intersection(p.tasks))
        if chosen and settings.has_one_lora:
            for kind in kinds_like(usual):
                if all(self.can_have(one, kind) for one in chosen):
                    return Foresight(chosen, kind)
        return None

    def _protecting(self, past: Past, name: str, settings: Settings) -> Past:
        rows = self._datasets.id_of(name, "protected", settings, self._model)
        reading = {key: getattr(settings, key) for key in READING}
        task = EarlierTask(name, "protected", rows, reading, self._datasets.source.name)
        holder = ids.protected_id(past.root, rows)
        one = Protected((name,), holder, len(past.links), rows, was_learned=False)
        return replace(past, tasks=(*past.tasks, task), protected=(*past.protected, one))

    def _is_stored(self, one: Protected, settings: StatisticsSettings) -> bool:
        assert self._origin is not None
        if self._origin.brings(one, settings):
            return True
        checksum = self._origin.past.checksum_at(one)
        return self._store.statistics(one.holder, checksum, settings) is not None

    def _refusal(
        self, lacking: Sequence[Protected], needed: Collection[StatisticsSettings]
    ) -> InputError:
        assert self._origin is not None
        ways = [
            "Put their files back into --data, so that the statistics can be measured.",
            f"Or add {_STAND_IN} theirs.",
            "Or choose a constraint that needs none: --set constraint=olora --set projection=none.",
        ]
        if self._origin.is_export:
            ways.insert(0, "Export the run again with --statistics.")
            ways[1] = f"Or p{ways[1][1:]}"
        earlier = self._origin.run.settings
        names = {"rows": "statistics_rows", "rank": "statistics_rank"}
        names["damping"] = "statistics_damping"
        theirs = {field: earlier[name] for field, name in names.items() if name in earlier}
        for kind in kinds_like(replace(next(iter(needed)), **theirs)):
            if all(self.stored(one, kind) for one in lacking):
                flags = (f"--set {name}={getattr(kind, field):g}" for field, name in names.items())
                ways = [f"They were measured in another way. To use those: {' '.join(flags)}"]
        return InputError(
            f"--after: {self._origin.given} has no statistics of {listed(_names(lacking))} that "
            "this run can use, or they are damaged. The rows that it learned them from are not at "
            "hand either.\n" + "\n".join(ways)
        )


def kinds_like(settings: StatisticsSettings) -> list[StatisticsSettings]:
    """List what a run with these settings may have stored. A projection alone has no damping."""
    return list(dict.fromkeys([settings, replace(settings, damping=0.0)]))


def _names(protected: Sequence[Protected]) -> list[str]:
    return [task for one in protected for task in one.tasks]
