"""Choose training, validation and test rows.

The choice depends on the rows' text alone: not on the seed, nor on their sequence in the file.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence

from olora_ray.data.tasks import Row, Task
from olora_ray.utils.errors import InputError

MAX_VALIDATION_SHARE = 0.2
"""The largest share of the rows to hold out, since CB has only 250 and COPA 400."""


def carve(
    task: Task, rows: Sequence[Row], train_rows: int | None, validation_rows: int
) -> tuple[list[Row], list[Row]]:
    """Return training and validation rows, stratified by label, with no passage on both sides."""

    def passage(row: Row) -> bytes:
        return _hash(passage_of(task, row))

    shuffled = sorted(rows, key=lambda row: (passage(row), _hash(row.text), row.label))
    count = min(validation_rows, max(int(len(rows) * MAX_VALIDATION_SHARE), 1))
    # Stratifying free text would spread validation over many passages, and so waste their rows.
    validation = _first(shuffled, _quotas(rows, count)) if task.options else shuffled[:count]
    held_out = set(map(passage, validation))
    # Train from the other end, so that a small sample does not change with `validation_rows`.
    rest = [row for row in reversed(shuffled) if passage(row) not in held_out]
    if not rest:
        raise InputError(
            f"{task.name}: its {len(rows)} training rows have too few different passages.\n"
            "Validation rows are taken from them, and may share no passage with the rest."
        )
    if train_rows is None or train_rows >= len(rest):
        return rest, validation
    train = _first(rest, _quotas(rows, train_rows))
    # A rare label may have lost its rows to validation; others make up the number.
    chosen = set(train)
    train += [row for row in rest if row not in chosen][: train_rows - len(train)]
    return train, validation


def sample(rows: Sequence[Row], count: int | None) -> list[Row]:
    """Choose at most `count` rows, stratified by label. None chooses all."""
    shuffled = sorted(rows, key=lambda row: (_hash(row.text), row.label))
    return _first(shuffled, _quotas(rows, min(count or len(rows), len(rows))))


def leaked(train_rows: Sequence[Row], test_rows: Sequence[Row]) -> int:
    """Count the test rows whose text is that of a training row, ignoring case and spacing."""
    seen = {_plain(row.text) for row in train_rows}
    return sum(_plain(row.text) in seen for row in test_rows)


def passage_of(task: Task, row: Row) -> str:
    """Return a row's passage, without differences of letter case and spacing."""
    return _plain(row.text[slice(*task.passage_span(row.text))])


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()


def _quotas(rows: Sequence[Row], count: int) -> Counter[str]:
    """Share `count` among the labels, in proportion to their numbers of `rows`.

    Running totals are rounded, over labels in a random sequence, so that rounding favours
    neither frequent labels nor the start of the alphabet.
    """
    numbers, quotas, seen = Counter(row.label for row in rows), Counter[str](), 0
    for label in sorted(numbers, key=_hash):
        before, seen = seen, seen + numbers[label]
        quotas[label] = seen * count // len(rows) - before * count // len(rows)
    return quotas


def _first(rows: Sequence[Row], quotas: Counter[str]) -> list[Row]:
    """Take the first rows of each label, up to its quota. This uses up `quotas`."""
    taken = []
    for row in rows:
        if quotas[row.label] > 0:
            quotas[row.label] -= 1
            taken.append(row)
    return taken


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).digest()
