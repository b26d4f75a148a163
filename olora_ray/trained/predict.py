"""`predict`: read a file of rows, answer them, and score those that have a label."""

import json
import logging
import os
from pathlib import Path
from statistics import fmean

import pandas as pd

from olora_ray.analysis.formats import as_csv
from olora_ray.data.metrics import score_of
from olora_ray.domain import marks
from olora_ray.studies.arguments import PredictArguments
from olora_ray.studies.keywords import listed
from olora_ray.studies.lookup import chosen_run
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.trained.outputs import Predictions
from olora_ray.trained.questions import PREDICTION, read_questions
from olora_ray.utils.errors import InputError

log = logging.getLogger(__name__)


@with_plugins
def predict(arguments: PredictArguments) -> Predictions:
    """Answer the rows of a file with a run's model, and write them to `--to` if it is given."""
    target = _checked(Path(arguments.to).expanduser()) if arguments.to else None
    trained = chosen_run(arguments)
    file = Path(arguments.file).expanduser()
    questions = read_questions(file, trained, arguments.task, listed(arguments.column))
    for task in sorted(set(questions.tasks) - set(trained.learned)):
        log.warning("warning: at position %d, %s has not been learned yet.", trained.position, task)
    labelled = [index for index, right in enumerate(questions.answers) if right]
    metrics = {task: trained.metric(task) for task in {questions.tasks[i] for i in labelled}}
    from olora_ray.trained.generation import answers  # torch is slow to import, so it is last.

    said = answers(trained, questions)
    rows = [row | {PREDICTION: answer} for row, answer in zip(questions.table, said, strict=True)]
    if target and target.suffix.lower() == ".jsonl":
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        target.write_bytes("".join(lines).encode())
    elif target:
        target.write_bytes(as_csv(pd.DataFrame(rows)).encode())
    scores = [
        score_of(metrics[questions.tasks[i]], said[i], questions.answers[i]) for i in labelled
    ]
    accuracy = 100 * fmean(scores) if scores else None
    mark = marks.mark_of([trained.row["data_source"]], [trained.row["model"]])
    is_generated = mark == marks.GENERATED
    return Predictions(pd.DataFrame(rows), trained.id, len(scores), accuracy, is_generated, mark)


def _checked(target: Path) -> Path:
    if target.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"--to is {target}, but its name must end in .csv or .jsonl.")
    if target.exists():
        raise InputError(f"--to: {target} exists. Give a new name.")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise InputError(f"--to: {target.parent} is not a folder that can be written to.")
    return target
