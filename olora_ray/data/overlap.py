"""Keep a task's training and test rows apart, where its files have a passage on both sides."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from olora_ray.data.splits import leaked, passage_of
from olora_ray.data.tasks import Row, Task
from olora_ray.utils.errors import InputError, quote

Overlap = Literal["auto", "drop_train", "drop_test", "keep"]

_LEAST_SHARE_LEFT = 0.2


class Parts(NamedTuple):
    """The rows of a task that are used."""

    train: list[Row]
    test: list[Row]
    left_out: int = 0
    side: str = "training"
    """The file that lost the rows."""


def separate(task: Task, train: Sequence[Row], test: Sequence[Row], overlap: Overlap) -> Parts:
    """Leave the rows with a shared passage out of one side.

    By default that is the training side, so that all test rows are scored. If hardly any training
    row would be left, it is the test side.
    """
    in_train, in_test = ([passage_of(task, row) for row in rows] for rows in (train, test))
    shared = set(in_test).intersection(in_train)
    own_train = [row for row, passage in zip(train, in_train, strict=True) if passage not in shared]
    own_test = [row for row, passage in zip(test, in_test, strict=True) if passage not in shared]
    if overlap == "auto":
        is_enough = len(own_train) >= _LEAST_SHARE_LEFT * len(train)
        if not (is_enough or own_test or leaked(train, test) == len(test)):
            raise InputError(
                f"{task.name}: every test row shares its passage with a training row, such as "
                f"{quote(passage_of(task, test[0]))}.\nSplit the files by passage. "
                f"If another column tells the rows apart, write `passage: COLUMN` in "
                f"{task.name}.yaml. `overlap: keep` there uses the files as they are."
            )
        overlap = "drop_train" if is_enough else "drop_test"
    if overlap == "drop_test":
        return Parts(list(train), own_test, len(test) - len(own_test), "test")
    if not own_train:
        raise InputError(
            f"{task.name}: `overlap: drop_train` leaves no training row, since all their passages "
            f"are in the test rows too.\nWrite `overlap: drop_test` in {task.name}.yaml."
        )
    return Parts(own_train, list(test), len(train) - len(own_train))
