"""Generated stand-ins for the benchmark's tasks, written in made-up words.

A text is a few cue words, which point to its label, among fillers. Each task has cues of its
own, and also borrows cues from its group, where they point to another label in every task. So
learning a task undoes part of its relatives.
"""

from itertools import product
from random import Random

Row = tuple[str, str]
"""A text and its label."""

TRAIN_ROWS, TEST_ROWS = 500, 100

_INFERENCE = ("neutral", "entailment", "contradiction")
_STARS = ("very negative", "neutral", "very positive")
_VERDICT = ("Good", "Bad")
_TRUTH = ("True", "False")

_GROUPS: tuple[dict[str, tuple[str, ...]], ...] = (
    {"MNLI": _INFERENCE, "CB": _INFERENCE, "RTE": _INFERENCE[1:]},
    {"yelp": _STARS, "amazon": _STARS, "SST-2": _VERDICT, "IMDB": _VERDICT},
    {
        "dbpedia": ("Company", "Artist", "Film", "Science"),
        "agnews": ("World", "Sports", "Business", "Science"),
        "yahoo": ("Sports", "Health", "Science", "Business"),
    },
    {"QQP": _TRUTH, "BoolQA": _TRUTH, "MultiRC": _TRUTH, "WiC": _TRUTH, "COPA": ("A", "B")},
)
OPTIONS = {name: options for group in _GROUPS for name, options in group.items()}

_LABELS = max(map(len, OPTIONS.values()))
_FILLERS = 32
_SHORTEST, _LONGEST = 6, 14
_OWN_CUE, _BORROWED_CUE = 0.35, 0.35
"""The chances that a word is one of the task's own cues, or a borrowed one."""
_WRONG_LABEL = 0.04
"""The chance that a text is written with the cues of a random label."""


def _made_up_words(count: int) -> list[str]:
    syllables = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]
    words = ["".join(pair) for pair in product(syllables, repeat=2)]
    return words[:: len(words) // count][:count]


WORDS = _made_up_words(_FILLERS + _LABELS * (len(OPTIONS) + len(_GROUPS)))
_CUES = [WORDS[start : start + _LABELS] for start in range(_FILLERS, len(WORDS), _LABELS)]


def generate(name: str) -> tuple[tuple[str, ...], list[Row], list[Row]]:
    """Return a task's options, training rows and test rows. No text comes twice."""
    options = OPTIONS[name]
    own = _CUES[list(OPTIONS).index(name)]
    group = next(group for group in _GROUPS if name in group)
    borrowed = _CUES[len(OPTIONS) + _GROUPS.index(group)]
    shift = list(group).index(name)
    # Of all Python's draws, only `random` is promised to stay the same between versions.
    draw = Random(name).random

    def word(label: int) -> str:
        kind = draw()
        if kind < _OWN_CUE:
            return own[label]
        if kind < _OWN_CUE + _BORROWED_CUE:
            return borrowed[(label + shift) % len(options)]
        return WORDS[int(draw() * _FILLERS)]

    labels: dict[str, str] = {}
    while len(labels) < TRAIN_ROWS + TEST_ROWS:
        label = len(labels) % len(options)
        written_as = int(draw() * len(options)) if draw() < _WRONG_LABEL else label
        length = _SHORTEST + int(draw() * (_LONGEST - _SHORTEST + 1))
        labels.setdefault(" ".join(word(written_as) for _ in range(length)), options[label])
    rows = list(labels.items())
    return options, rows[:TRAIN_ROWS], rows[TRAIN_ROWS:]
