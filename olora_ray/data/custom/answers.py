"""What a task's answers imply: which are missing, whether they are labels, and their metric."""

from collections.abc import Collection, Sequence
from statistics import median

from olora_ray.data.words import length_in_words

_MOST_WORDS_FOR_EXACT = 3
_SAMPLE = 1000
_FEW_ANSWERS = 100
_ROWS_FOR_EACH = 3


def are_long(answers: Sequence[str]) -> bool:
    return median(map(length_in_words, answers[:_SAMPLE])) > _MOST_WORDS_FOR_EXACT


def are_few(answers: Sequence[str]) -> bool:
    """Tell whether the same few answers recur, so that a near miss is simply another answer."""
    return len({a.casefold().rstrip(".") for a in answers}) <= min(
        _FEW_ANSWERS, len(answers) / _ROWS_FOR_EACH
    )


def are_prose(answers: Sequence[str]) -> bool:
    """Tell whether answers are too long and too different to be labels."""
    return are_long(answers) and 2 * len(set(answers)) > len(answers)


def marks_of_missing(labels: Collection[str]) -> set[str]:
    """Return what marks a row as unlabelled by custom: -1 among 0, 1, 2, and a dash among words."""
    others = set(labels) - {"-1", "-"}
    # Beside 0 and 1 alone, -1 may just as well mean "negative".
    if _count_from_0(others) and (len(others) > 2 or "-1" not in labels):
        return {"-1"}
    return {"-"} if len(others) > 1 and all(label[0].isalpha() for label in others) else set()


def _count_from_0(labels: set[str]) -> bool:
    return len(labels) > 1 and labels == set(map(str, range(len(labels))))
