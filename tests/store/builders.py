"""Stages and answers with made-up content, which need no model."""

from dataclasses import replace

import numpy as np

from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.domain.ids import checksum_of
from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.settings.declarations import Execution, StageSettings
from olora_ray.store.stages import Job, Record

EVALUATION = Evaluation("CB", "validation", "rows")
ANSWERS = Answers(np.array([7, 3]), np.array([True, False]), np.array([0.1, 2], dtype=np.float32))


def save(store, stage_id, weights=b"weights", parent="", **changes):
    record = replace(Record(checksum_of(weights), parent), **changes)
    return store.save(stage_id, record, weights, np.ones((2, 4)))


def job(store, stage_id, lineage=()):
    stage = Stage(stage_id, "parent", 1, "CB", 0, "rows", StageSettings())
    stages = (stage,) * (len(lineage) + 1)
    where, base = store.files.location, ModelSpec("demo", "revision")
    return Job(where, "run", base, "root", stages, lineage, (EVALUATION,), Execution())
