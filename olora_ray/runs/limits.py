"""Token limits that follow the rows of a user's own tasks, within the positions of the model."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from olora_ray.data.orders import Order
from olora_ray.domain.examples import Lengths
from olora_ray.runs.datasets import UNSCORED, Datasets, Part
from olora_ray.runs.fit import check_chat_template, longest_input
from olora_ray.runs.settings import Settings
from olora_ray.settings.rules import MAX_TOKENS

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

LIMITS = SOURCE, TARGET = "max_source_tokens", "max_target_tokens"

_STEP = 32
"""Limits grow in steps, so that an edit of a row seldom changes one."""
_MOST_WITHOUT_POSITIONS = 1024
"""T5 sets no limit, but was pretrained on 512 tokens, and its memory grows with their square."""


def with_limits_of_own_tasks(
    settings: Settings, order: Order, datasets: Datasets, given: Collection[str]
) -> Settings:
    """Fit the limits that the user has not `given` to the own tasks of a run, if it has any."""
    wanted: list[tuple[str, Part]] = [
        (task, part)
        for task in filter(datasets.is_own, order.tasks)
        for part in datasets.parts_in_use(task, settings)
    ]
    wanted += datasets.side_parts(settings)
    wanted = [(task, part) for task, part in wanted if datasets.is_own(task)]
    if not wanted or set(LIMITS) <= set(given):
        return settings
    model = datasets.model(settings.model)
    check_chat_template(settings, model)
    lengths = []
    for task, part in wanted:
        own = datasets.examples(task, part, settings, model).lengths
        # The limit of a prompt holds for the answers that are never scored too.
        lengths.append(Lengths(prompt=max(own.prompt, own.answer)) if part in UNSCORED else own)
    return fitted_to_rows(settings, lengths, model, given)


def fitted_to_rows(
    settings: Settings, lengths: Sequence[Lengths], model: "ModelInfo", given: Collection[str] = ()
) -> Settings:
    """Raise the limits until they hold these rows, or lower them until the model can read a row.

    Where the positions are too few for all of a row, its answer comes first.

    Args:
        given: the settings that the user gave, which stay as they are.
    """
    prompt, answer = max(own.prompt for own in lengths), max(own.answer for own in lengths)
    source, target = settings.max_source_tokens, settings.max_target_tokens

    def with_limits(source: int, target: int) -> Settings:
        limits = {SOURCE: source, TARGET: target}
        return settings.model_copy(update={k: v for k, v in limits.items() if k not in given})

    def is_too_long(source: int, target: int) -> bool:
        longest = longest_input(with_limits(source, target), model)
        return longest > (model.most_tokens or longest)

    source = _holding(prompt, source, MAX_TOKENS if model.most_tokens else _MOST_WITHOUT_POSITIONS)
    most = min(model.most_answer_tokens or MAX_TOKENS, MAX_TOKENS)
    target = min(_holding(answer, target, most), most)
    if is_too_long(source, target):
        target = min(answer, target) or target
        fitting = bisect_left(range(1, source + 1), True, key=lambda n: is_too_long(n, target))
        source = fitting or source  # With no room at all, the check of the model says so.
    return with_limits(source, target)


def _holding(length: int, limit: int, most: int) -> int:
    """Return `limit`, or where `length` passes it the next step, but no step past `most`."""
    return limit if length <= limit else max(limit, min(-(-length // _STEP) * _STEP, most))
