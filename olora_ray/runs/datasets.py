"""The rows of a study, each read, split and tokenised once."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Literal

from olora_ray.data import splits
from olora_ray.data.benchmarks.general import General
from olora_ray.data.metrics import most_common_score
from olora_ray.data.sources import Source
from olora_ray.data.tasks import Row, Task
from olora_ray.data.tokens import tokenise
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.runs.fit import check_tokens
from olora_ray.runs.settings import Settings
from olora_ray.utils.errors import InputError, choose, quote
from olora_ray.utils.text import printable

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

Part = Literal["train", "validation", "test", "prelude", "watched"]

_MOST_DESCRIBED = 30

log = logging.getLogger(__name__)


class Datasets:
    """Tokenises the rows of each task and split, and keeps them in `by_id` under their id."""

    def __init__(self, source: Source, general: Source | None = None) -> None:
        self.source, self._general = source, general or General()
        self.by_id: dict[str, Examples] = {}
        self._rows = cache(lambda task, part: self._source_of(task).rows(task, part))
        self._carved = cache(self._carve)
        self._tested = cache(self._test_rows)
        self._sampled = cache(lambda *of, count: splits.sample(self._rows(*of), count))
        self._pooled = cache(lambda ids: self._add(Examples.joined([self.by_id[i] for i in ids])))
        self.task = cache(self._task)
        self.most_common = cache(self._most_common)
        self._ids: dict[object, str] = {}
        self._read: dict[str, dict[Part, Examples]] = {}

    def find(self, name: str, where: str) -> str:
        """Return the task that the name of a prelude or a watched task means."""
        return choose(name, [*self._general.task_names(), *self.source.task_names()], "task", where)

    def id_of(self, task: str, part: Part, settings: Settings, model: "ModelInfo") -> str:
        """Tokenise some rows if that is not yet done, and return their id in `by_id`."""
        sizes = settings.train_rows, settings.validation_rows, settings.test_rows
        prompts = settings.prompts()
        key = task, part, sizes, settings.watch_rows, prompts, model.revision
        if key not in self._ids:
            if part == "prelude":  # Its answers are as long as prompts, and are never scored.
                prompts = replace(prompts, max_target_tokens=prompts.max_source_tokens)
            examples = tokenise(
                self.task(task),
                self.rows(task, part, settings),
                model.tokenizer,
                prompts,
                decoder_only=model.is_decoder_only,
                scored=part != "prelude",
                chat=model.chat_frame if prompts.chat_template else None,
            )
            check_tokens(task, examples, model)
            self._ids[key] = self._add(examples)
            self._read.setdefault(task, {}).setdefault(part, examples)
        return self._ids[key]

    def pooled(self, ids: Iterable[str]) -> str:
        """Join sets of rows into one and return its id, which does not depend on their sequence."""
        pool: str = self._pooled(tuple(sorted(ids)))
        return pool

    def rows(self, task: str, part: Part, settings: Settings) -> list[Row]:
        """Return a task's rows for one use, sampled as `settings` say and not yet tokenised."""
        if part == "prelude":
            return self._sampled(task, "train", count=settings.train_rows)
        if part == "watched":
            return self._sampled(task, "test", count=settings.watch_rows)
        if part == "test":
            return self._tested(task, settings.test_rows)
        train, validation = self._carved(task, settings.train_rows, settings.validation_rows)
        if part == "validation" and not validation:
            raise InputError(
                f"validation_rows is 0, but {task} must be scored on validation rows here.\n"
                "Set it to 1 or more. Only `train` and `ablate` can do without, on tasks that "
                "have test rows."
            )
        return train if part == "train" else validation

    def describe(self) -> None:
        """Say what has been read so far."""
        for name, parts in list(self._read.items())[:_MOST_DESCRIBED]:
            files = dict.fromkeys("test" if p in ("test", "watched") else "train" for p in parts)
            sizes = " and ".join(f"{len(self._rows(name, file)):,} {file}" for file in files)
            taken = ", ".join(f"{len(rows):,} {part}" for part, rows in parts.items())
            description = described(self.task(name), list(parts.values()))
            log.info(
                "%s: read %s rows, and took %s. %s", printable(name), sizes, taken, description
            )
        if (more := len(self._read) - _MOST_DESCRIBED) > 0:
            log.info("… and %d more tasks.", more)

    def subjects(self, task: str, ids: Sequence[int]) -> list[str]:
        """Return the subject of each of these test rows. A task without subjects counts as one."""
        known = self._source_of(task).subjects(task)
        return [known[row] if known else task for row in ids]

    def _source_of(self, task: str) -> Source:
        is_general = task in self._general.task_names() and task not in self.source.task_names()
        return self._general if is_general else self.source

    def _task(self, name: str) -> Task:
        return self._source_of(name).task(name)

    def _most_common(self, evaluation: Evaluation) -> float:
        """Return the accuracy of always giving the most common answer of the scored rows."""
        rows = self.by_id[evaluation.rows]
        answers = list(map(rows.right_answers, range(len(rows))))
        return 100 * most_common_score(evaluation.metric, answers)

    def _add(self, examples: Examples) -> str:
        self.by_id[examples.id] = examples
        return examples.id

    def _carve(self, task: str, train: int | None, validation: int) -> tuple[list[Row], list[Row]]:
        return splits.carve(self.task(task), self._rows(task, "train"), train, validation)

    def _test_rows(self, task: str, count: int | None) -> list[Row]:
        rows = self._rows(task, "test")
        if shared := splits.leaked(self._rows(task, "train"), rows):
            log.warning(
                "%s keeps its split, in which %d test rows are training rows.", task, shared
            )
        return splits.sample(rows, count)


def described(task: Task, parts: Sequence[Examples]) -> str:
    """Describe a task's labels or its metric, and the share of its rows that were truncated."""
    answers = f"Free text, by {task.metric}"
    if task.options:
        answers = f"{len(task.options):,} labels {quote(task.options)}"
    share = sum(rows.truncated for rows in parts) / sum(map(len, parts))
    digits = 1 if 0 < share < 0.01 else 0
    return f"{answers}; {share:.{digits}%} truncated."
