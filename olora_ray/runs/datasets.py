"""The rows of a study, each read, split and tokenised once."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

from olora_ray.data import splits
from olora_ray.data.benchmarks.general import General
from olora_ray.data.lost_text import TokenisedRows
from olora_ray.data.metrics import most_common_score
from olora_ray.data.sources import Source
from olora_ray.data.tasks import Row, Task
from olora_ray.data.tokens import tokenise
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.domain.ids import data_id
from olora_ray.domain.stage import ModelSpec
from olora_ray.runs.fit import check_tokens
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import PromptSettings
from olora_ray.utils.errors import InputError, choose, quote
from olora_ray.utils.text import printable

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

Part = Literal["train", "validation", "test", "prelude", "protected", "watched", "spare"]
"""The `spare` rows share a passage with validation rows, so only confirmation trains on them."""

UNSCORED = ("prelude", "protected")
"""The parts that are never scored, and whose answers may be as long as prompts."""

SIZES = ("train_rows", "validation_rows", "test_rows", "watch_rows")
"""The settings that decide which of a task's rows are taken."""

_MOST_DESCRIBED = 30

log = logging.getLogger(__name__)


class Datasets:
    """Tokenises the rows of each task and split, and keeps them in `by_id` under their id."""

    def __init__(
        self,
        source: Source,
        general: Source | None = None,
        models: Mapping[str, ModelSpec] | None = None,
    ) -> None:
        """`models` says which folder or commit some names stand for, as an earlier run had it."""
        self.source, self._general = source, general or General()
        self.by_id: dict[str, Examples] = {}
        self._rows = cache(lambda task, part: self._source_of(task).rows(task, part))
        self._carved = cache(self._carve)
        self._tested = cache(self._test_rows)
        self._sampled = cache(lambda *of, count: splits.sample(self._rows(*of), count))
        self._pooled = cache(lambda ids: self._add(Examples.joined([self.by_id[i] for i in ids])))
        self.task = cache(self._task)
        self.model = cache(partial(_inspect, models or {}))
        self.most_common = cache(self._most_common)
        self._data_ids: dict[object, str] = {}
        self._ids: dict[object, str] = {}
        self._tokens: dict[object, TokenisedRows] = {}
        self._read: dict[str, dict[Part, TokenisedRows]] = {}

    def on(self, source: Source) -> "Datasets":
        """Return the datasets of another source, which keep their rows in the same `by_id`."""
        other = Datasets(source, self._general)
        other.by_id = self.by_id
        return other

    def side_parts(self, settings: Settings) -> list[tuple[str, Part]]:
        """List the tasks that a run reads besides those of its order, each with its part."""
        named: list[tuple[str, str, Part]] = [(n, "watch", "watched") for n in settings.watch]
        named += [(settings.prelude, "prelude", "prelude")] if settings.prelude else []
        named += [(name, "protect", "protected") for name in settings.protected]
        return list(dict.fromkeys((self.find(name, where), part) for name, where, part in named))

    def find(self, name: str, where: str) -> str:
        """Return the task that the name of a prelude, or of a watched or protected task, means."""
        return choose(name, [*self._general.task_names(), *self.source.task_names()], "task", where)

    def id_of(self, task: str, part: Part, settings: Settings, model: "ModelInfo") -> str:
        """Tokenise some rows if that is not yet done, and return their id in `by_id`."""
        key = _key(task, part, settings, model)
        if key not in self._ids:
            found = self._tokenised(task, part, settings, model)
            found.check(is_own=self.is_own(task), scored=part not in UNSCORED)
            check_tokens(task, found.examples, model)
            self._ids[key] = self._add(found.examples)
            self._read.setdefault(task, {}).setdefault(part, found)
        return self._ids[key]

    def data_id(self, task: str, part: Part, settings: Settings) -> str:
        """Name some rows and their task's prompt by their text. This needs no model."""
        if (key := (task, part, _sizes(settings))) not in self._data_ids:
            rows = self.rows(task, part, settings)
            texts = ((row.id, row.text, row.label, row.others) for row in rows)
            self._data_ids[key] = data_id(self.task(task).id, texts)
        return self._data_ids[key]

    def is_from_folder(self, task: str) -> bool:
        """Say whether a task is read from the folder of `--data`, where it may be edited."""
        return self.source.name.startswith("folder:") and not self._is_general(task)

    def is_own(self, task: str) -> bool:
        return self._source_of(task).is_own(task)

    def examples(self, task: str, part: Part, settings: Settings, model: "ModelInfo") -> Examples:
        """Tokenise some rows without checking them, to find out what the limits cut."""
        return self._tokenised(task, part, settings, model).examples

    def parts_in_use(self, task: str, settings: Settings) -> list[Part]:
        """List the parts of a task that any run of a study may train or be scored on."""
        parts: list[Part] = ["train", *(("validation",) if settings.validation_rows else ())]
        if self.rows(task, "spare", settings):
            parts.append("spare")
        with suppress(InputError):  # A run that scores the test rows reports it.
            if self.source.has_test(task) and self.rows(task, "test", settings):
                parts.append("test")
        return parts

    def pooled(self, ids: Iterable[str]) -> str:
        """Join sets of rows into one and return its id, which does not depend on their sequence."""
        pool: str = self._pooled(tuple(sorted(ids)))
        return pool

    def rows(self, task: str, part: Part, settings: Settings) -> list[Row]:
        """Return a task's rows for one use, sampled as `settings` say and not yet tokenised."""
        if part in UNSCORED:
            return self._sampled(task, "train", count=settings.train_rows)
        if part == "watched":
            return self._sampled(task, "test", count=settings.watch_rows)
        if part == "test":
            return self._tested(task, settings.test_rows)
        train, validation = self._carved(task, settings.train_rows, settings.validation_rows)
        if part == "spare":
            taken = {row.id for row in (*train, *validation)}
            every = [] if settings.train_rows else self._rows(task, "train")
            return [row for row in every if row.id not in taken]
        if part == "validation" and not validation:
            raise InputError(
                f"validation_rows is 0, but {task} must be scored on validation rows here.\n"
                "Set it to 1 or more. Only `train` and `ablate` can do without, on tasks that "
                "have test rows."
            )
        return train if part == "train" else validation

    def describe(self, *, with_prompts: bool = False) -> None:
        """Say what has been read, and on request how the model sees each task's first row."""
        shown = list(self._read.items())[: None if with_prompts else _MOST_DESCRIBED]
        for name, parts in shown:
            files = dict.fromkeys("test" if p in ("test", "watched") else "train" for p in parts)
            sizes = " and ".join(f"{len(self._rows(name, file)):,} {file}" for file in files)
            taken = ", ".join(f"{len(own.rows):,} {part}" for part, own in parts.items())
            description = described(self.task(name), [own.examples for own in parts.values()])
            log.info(
                "%s: read %s rows, and took %s. %s", printable(name), sizes, taken, description
            )
            if with_prompts:
                log.info("%s", _first_row(next(iter(parts.values()))))
        if more := len(self._read) - len(shown):
            log.info("… and %d more tasks.", more)

    def subjects(self, task: str, ids: Sequence[int]) -> list[str]:
        """Return the subject of each of these test rows. A task without subjects counts as one."""
        known = self._source_of(task).subjects(task)
        return [known[row] if known else task for row in ids]

    def _tokenised(
        self, task: str, part: Part, settings: Settings, model: "ModelInfo"
    ) -> TokenisedRows:
        if (key := _key(task, part, settings, model)) not in self._tokens:
            rows, prompts = self.rows(task, part, settings), settings.prompts()
            if part in UNSCORED:
                prompts = replace(prompts, max_target_tokens=prompts.max_source_tokens)
            self._tokens[key] = tokenised(self.task(task), rows, prompts, model)
        return self._tokens[key]

    def _source_of(self, task: str) -> Source:
        return self._general if self._is_general(task) else self.source

    def _is_general(self, task: str) -> bool:
        return task in self._general.task_names() and task not in self.source.task_names()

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


def tokenised(
    task: Task, rows: Sequence[Row], prompts: PromptSettings, model: "ModelInfo"
) -> TokenisedRows:
    chat = model.chat_frame if prompts.chat_template else None
    examples = tokenise(
        task, rows, model.tokenizer, prompts, decoder_only=model.is_decoder_only, chat=chat
    )
    return TokenisedRows(task, rows, examples, model.tokenizer, prompts)


def _inspect(
    pinned: Mapping[str, ModelSpec], model: str, where: str = "--model", writes: bool = True
) -> "ModelInfo":
    from olora_ray.runs.models import inspect_model

    if (known := pinned.get(model)) is None:
        return inspect_model(model, where, writes)
    commit = None if known.is_folder else known.revision
    return replace(inspect_model(known.source, where, writes, commit), name=model)


def _key(task: str, part: Part, settings: Settings, model: "ModelInfo") -> object:
    return task, part, _sizes(settings), settings.prompts(), model.revision


def _sizes(settings: Settings) -> tuple[int | None, ...]:
    return tuple(getattr(settings, name) for name in SIZES)


def _first_row(found: TokenisedRows) -> str:
    """Write out the tokens of the first prompt and of its answer, special ones included."""
    both = {"prompt": found.examples.sources[0], "answer": found.examples.targets[0]}
    lines = []
    for name, tokens in both.items():
        first, *others = map(printable, found.tokenizer.decode(tokens.tolist()).split("\n"))
        lines += [f"  {name} | {first}", *(f"         | {line}" for line in others)]
    return "\n".join(lines)


def described(task: Task, parts: Sequence[Examples]) -> str:
    """Describe a task's labels or its metric, and the share of its rows that were truncated."""
    answers = f"Free text, by {task.metric}"
    if task.options:
        answers = f"{len(task.options):,} labels {quote(task.options)}"
    share = sum(rows.truncated for rows in parts) / sum(map(len, parts))
    digits = 1 if 0 < share < 0.01 else 0
    return f"{answers}; {share:.{digits}%} truncated."
