"""A stream of four tasks whose files come in two parts, a month apart."""

import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from olora_ray import api

KFAC = {"constraint": "kfac", "statistics_rows": 8, "statistics_rank": 8, "rank": 2}
STEPS = {"batch_size": 6}
"""A penalty is 0 at the first step, so each task needs several."""
LIKE = {"a": "yelp", "b": "IMDB", "c": "agnews", "d": "SST-2"}


class Months:
    """`old` has the files of tasks a and b, `new` those of c and d, and the lab's data has all."""

    def __init__(self, lab):
        self.lab, self.home = lab, lab.results.parent
        self.old, self.new, self.fresh = self.home / "old", self.home / "new", self.home / "fresh"
        for name, like in LIKE.items():
            lab.write_task(name, like)
            lab.write_task(name, like, folder=self.old if name in "ab" else self.new)

    def whole(self, settings=None, **keywords):
        given = {"tasks": "a,b,c,d", "data": self.lab.data, "results": self.home / "whole"}
        return self.lab("train", settings=STEPS | (settings or {}), **given | keywords)

    def first(self, settings=None, **keywords):
        return self.lab(
            "train",
            settings=STEPS | (settings or {}),
            **{"tasks": "a,b", "data": self.old} | keywords,
        )

    def later(self, after, settings=None, command="train", plan=(), **keywords):
        given = {"after": after, "tasks": "c,d", "data": self.new} | keywords
        return self.lab(command, *plan, settings=settings, **given)

    def delete_old_rows(self):
        shutil.rmtree(self.old)

    def export(self, study, **keywords):
        folder = Path(tempfile.mkdtemp(dir=self.home))
        return api.export(study.run_ids[0], results=study.location, to=folder, **keywords)

    def updates(self, study):
        """Return B·A for each projection of a study's first run."""
        return updates_in(self.export(study).folder)


def updates_in(folder):
    tensors = load_file(folder / "adapter_model.safetensors")
    names = [name for name in tensors if "lora_A" in name]
    return {name: tensors[name.replace("lora_A", "lora_B")] @ tensors[name] for name in names}


def assert_same_updates(ours, theirs):
    assert min(update.norm() for update in ours.values()) > 0
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


def stages_of(study):
    return study.results.stages.query("run_id == @study.run_ids[0] and position > 0")


def losses_of(study, tasks):
    stages = stages_of(study).set_index("task").loc[list(tasks)]
    steps = study.results.details("steps", stages)
    return [list(steps.cross_entropy[steps.stage_id == stage]) for stage in stages.stage_id]


def penalty_of(study):
    """Return the constraint's term at the last step of a study's first run."""
    return study.results.details("steps", stages_of(study).tail(1)).orthogonality.iloc[-1]


def refusal(call, *arguments, **keywords):
    with pytest.raises(api.InputError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)
