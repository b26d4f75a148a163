"""Greedy answers to new rows, prompted and cut as the run's own were."""

import logging

import numpy as np
import torch

from olora_ray.backbone.batch import Batch, Rows
from olora_ray.backbone.global_state import restoring_gpu_flags
from olora_ray.backbone.model import Model, has_fast_bf16
from olora_ray.backbone.team import Team
from olora_ray.data.benchmarks import superni
from olora_ray.data.tasks import Row
from olora_ray.domain.examples import Examples
from olora_ray.engine.batching import TokenBudget, lengths_of
from olora_ray.engine.memory import within_memory
from olora_ray.engine.scoring import generate
from olora_ray.methods import method_class
from olora_ray.runs.datasets import described, tokenised
from olora_ray.runs.fit import check_tokens
from olora_ray.runs.limits import TARGET, fitted_to_rows
from olora_ray.runs.models import ModelInfo
from olora_ray.studies.lookup import TrainedRun
from olora_ray.trained import loading
from olora_ray.trained.questions import Questions
from olora_ray.utils.errors import InputError
from olora_ray.utils.text import printable

log = logging.getLogger(__name__)


@torch.no_grad()
@restoring_gpu_flags()
def answers(run: TrainedRun, questions: Questions) -> list[str]:
    """Return the run's answer to each question, in the sequence of the file."""
    info = loading.model_info(run)
    asked = list(zip(questions.rows, questions.tasks, strict=True))
    by_task = {
        name: _examples(run, name, [row for row, task in asked if task == name], info)
        for name in dict.fromkeys(questions.tasks)
    }
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    shared = None if run.method_spec.needs_task_id else loading.history(run)
    model = loading.untrained(run, run.base.precision if has_fast_bf16(device) else "fp32", device)
    method = method_class(run.base.method)(model, Team(device))
    budget = TokenBudget.for_generation(device)
    found: dict[int, str] = {}
    for name, examples in by_task.items():
        for part in method.answering(shared or loading.history(run, name), examples):
            model.network.eval()
            found |= generated(model, part, run.prompts.max_target_tokens, budget)
    return [found[index] for index in range(len(found))]


def _examples(run: TrainedRun, name: str, rows: list[Row], model: ModelInfo) -> Examples:
    """Tokenise one task's rows. Where the run cut none of its own, the limit follows these too."""
    task = run.tasks[name]
    found = tokenised(task, rows, run.prompts, model)
    if run.read_whole_rows(name):
        if found.examples.truncated:
            settings = fitted_to_rows(run.settings, [found.examples.lengths], model, {TARGET})
            found = tokenised(task, rows, settings.prompts(), model)
        if task.text_columns and not task.accepts_lost_text and name not in superni.TASKS:
            try:
                found.check_prompts()
            except InputError as error:  # Its advice is about training.
                problem = str(error).partition("\n")[0]
                raise InputError(f"{problem}\nMend those rows, or take them out.") from None
    check_tokens(name, found.examples, model)
    description = described(task, [found.examples])
    log.info("%s: read %s rows. %s", printable(name), f"{len(rows):,}", description)
    return found.examples


def generated(model: Model, examples: Examples, limit: int, budget: TokenBudget) -> dict[int, str]:
    """Generate up to `limit` tokens for each row. Returns the texts by row id."""

    def attempt(batches: list[Rows]) -> dict[int, str]:
        texts: dict[int, str] = {}
        for rows in batches:
            batch = Batch.of(examples, rows, model.device)
            said = generate(model, model.encode(batch), limit)
            texts.update(zip((examples.ids[row] for row in rows), said, strict=True))
        return texts

    lengths = lengths_of(examples) + model.prompt_length
    return within_memory(attempt, np.argsort(-lengths, kind="stable"), lengths, budget)
