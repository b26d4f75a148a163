"""Writes results whose every effect is known, the way that the commands write them."""

import hashlib
from datetime import UTC, datetime, timedelta

import numpy as np

from olora_ray import analysis
from olora_ray.analysis.report import chapters
from olora_ray.store.files import Files
from olora_ray.store.studies import write_study
from olora_ray.store.tables import from_rows, write_part

TASKS = ("north", "east", "south", "west")
DEFAULTS = {"lambda1": 0.0, "lambda2": 0.0, "rank": 8, "learning_rate": 1e-3, "penalty": "l1"}
OLORA = {
    name: [value] * len(TASKS)
    for name, value in {"constraint": "olora", "factor": "A", "projection": "none"}.items()
}
"""The columns with which a run on `TASKS` names its constraint, as real runs do."""


def name_of(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def planted(settings, task):
    """(accuracy on the new task, loss on each old one). Any λ1 saves 6 points and costs 2."""
    return (78, 2) if settings["lambda1"] > 0 else (80, 8)


def inert(settings, task):
    return 80, 3


class Store:
    def __init__(self, location, law=planted, noise=0.0, detail=False, row_luck=0.0):
        """`noise` is drawn per stage, so runs that share a stage share its scores.

        With `row_luck`, each row's answer is stored. It differs by so many points from the mean,
        in a way that depends on λ1 but is the same on every seed.
        """
        self.row_luck = row_luck
        self.files, self.law, self.noise, self.detail = Files(location), law, noise, detail
        self.trained, self.ended = set(), datetime(2026, 1, 1, tzinfo=UTC)

    def add(self, seed=0, tasks=TASKS, stop=None, splits=("test",), skip=(), **given):
        """One run. A setting is one value or a list; other keywords are columns of `runs`."""
        schedule = {name: given.pop(name, value) for name, value in DEFAULTS.items()}
        schedule = {
            name: value if isinstance(value, list) else [value] * len(tasks)
            for name, value in schedule.items()
        }
        of_stages = {"processor": given.pop("processor", None)}
        of_stages["train_seconds"] = given.pop("seconds", 10.0)
        most_common = given.pop("most_common", {})
        self.ended += timedelta(seconds=1)
        run = {
            **{"study": "study", "role": "train", "label": "published", "method": "olora"},
            **{"model": "tiny", "data_source": "folder:mine", "task_order": ",".join(tasks)},
            **{"status": "complete" if stop is None else "pruned", "positions": len(tasks[:stop])},
            **{"caveat": "", "method_version": 1, "plugins": [], "chat_template": False},
            **{"seed": seed, "tasks": list(tasks), **schedule, **given},
            "alpha": [4.0 * rank for rank in schedule["rank"]],
        }
        run |= {"run_id": name_of(run), "ended_at": self.ended}
        stages, scores, parent, accuracy = [], [], name_of(run["model"]), {}
        for position, task in enumerate(tasks[:stop], 1):
            settings = {name: values[position - 1] for name, values in schedule.items()}
            is_first = position == 1 and not run.get("init_adapter")
            effective = settings | ({"lambda1": 0.0} if is_first else {})
            stage = name_of(parent, task, seed, effective, run["data_source"])
            stage = name_of(stage, run["precision"]) if run.get("precision") == "bf16" else stage
            random = np.random.default_rng(int(stage, 16))
            learned, lost = self.law(effective, task)
            accuracy = {name: value - lost for name, value in accuracy.items()} | {task: learned}
            accuracy = {
                name: value + random.normal(0, self.noise) for name, value in accuracy.items()
            }
            place = {"run_id": run["run_id"], "position": position, "stage_id": stage}
            stages.append(
                {
                    **place,
                    **settings,
                    "task": task,
                    "parent_id": parent,
                    "lambda1_acts": not is_first,
                }
                | {"reused": stage in self.trained, "eval_seconds": 2.0, **of_stages}
                | {"overlap": lost / 20, "update_norm": random.uniform(1, 2)}
                | (
                    {"forecast": lost / 3, "overlap": random.uniform()}
                    if run.get("forecast")
                    else {}
                )
            )
            cells = [
                {**place, "eval_task": name, "split": split, "eval_id": name_of(name, split)}
                | {"accuracy": value, "loss": (100 - value) / 50, "examples": 50, "metric": "exact"}
                | {"most_common": most_common.get(name)}
                for name, value in accuracy.items()
                for split in splits
                if (position, name) not in skip
            ]
            if self.detail:
                self._write_detail(stage, cells, lost, random)
            for cell in cells if self.row_luck else ():
                self._write_answers(cell, effective["lambda1"])
            scores += cells
            self.trained.add(parent := stage)
        for table, rows in {"stages": stages, "scores": scores, "runs": [run]}.items():
            self._write(table, run["run_id"], rows)
        return run["run_id"]

    def search(self, orders, seeds=(1, 2, 3), confirmed_with=None, **given):
        """A stagewise search of each order, its confirmation and its transfer.

        `confirmed_with` has the columns in which the confirmation runs differ from the trials.
        """
        winners = {}
        for order, tasks in orders.items():
            shared = {"tasks": tasks, "task_order": order, **given}
            trial = {"role": "trial", "splits": ("validation",), **shared}
            self.add(**trial | {"role": "baseline"}, lambda1=5.0, lambda2=0.1)
            for value in (0.0, 0.5):
                self.add(**trial, label="constant", lambda1=value)
            path = [0.5, 2.0] + [0.5] * (len(tasks) - 2)
            for position in range(2, len(tasks) + 1):
                for value, size in ((0.0, 0.02), (20.0, 0.3), (0.1, 0.0)):
                    candidate = {
                        "lambda1": [*path[: position - 1], value, *path[position:]],
                        "lambda2": [size * (at == position) for at in range(1, len(tasks) + 1)],
                    }
                    self.add(**trial, **candidate, label="candidate", stop=position)
            winners[order] = self.add(**trial, label="path", lambda1=path)
            arms = {"winner": path, "best constant": 0.5, "unconstrained": 0.0, "published": 5.0}
            arms |= {f"winner of order {other}": 1.0 for other in orders if other != order}
            for seed in seeds:
                for label, value in arms.items():
                    size = 0.1 * (label == "published")
                    self.add(
                        seed,
                        role="confirmation",
                        label=label,
                        lambda1=value,
                        lambda2=size,
                        **shared | (confirmed_with or {}),
                    )
        study = given.get("study", "study")
        write_study(self.files, study, {"winners": winners})
        return winners

    def _write_answers(self, cell, lambda1):
        """Write the cell's answers, and make its accuracy their mean."""
        lasting, passing = (
            np.random.default_rng(int(name_of(key, cell["position"], cell["eval_id"]), 16))
            for key in (lambda1, cell["stage_id"])
        )
        points = cell["accuracy"] + lasting.normal(0, self.row_luck, 50) + passing.normal(0, 1, 50)
        cell["accuracy"] = points.mean()
        rows = [cell | {"example_id": n, "score": score} for n, score in enumerate(points / 100)]
        self._write("answers", f"{cell['stage_id']}-{cell['eval_id']}", rows)

    def _write_detail(self, stage, cells, lost, random):
        steps = [
            {"stage_id": stage, "step": step, "cross_entropy": 2 / step + random.uniform(0, 0.2)}
            | {"orthogonality": 4 * lost + 20 / step, "size": 30 + step / 4}
            for step in range(1, 9)
        ]
        self._write("steps", stage, steps)
        for cell in cells:
            part = f"{stage}-{cell['eval_id']}"
            losses = cell["loss"] + random.normal(0, self.noise / 10, 20) + np.arange(20)
            self._write(
                "answers",
                part,
                [cell | {"example_id": n, "loss": loss} for n, loss in enumerate(losses)],
            )
            layers = [(stack, layer) for stack in ("encoder", "decoder") for layer in (1, 2, 3)]
            self._write(
                "drift",
                part,
                [cell | {"stack": s, "layer": n, "drift": lost * n / 100} for s, n in layers],
            )

    def _write(self, table, part, rows):
        write_part(self.files, table, part, from_rows(table, rows))


def ablation(store, seeds, variants, tasks=TASKS, **base):
    for seed in seeds:
        shared = {"seed": seed, "role": "ablation", "tasks": tasks, **base}
        twin = store.add(label="base", **shared)
        for label, changes in variants.items():
            store.add(label=label, twin_id=twin, **shared | changes)
    return store


def chapter_of(store):
    (chapter,) = chapters(analysis.load(store.files.location))
    return chapter
