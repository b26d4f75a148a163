"""The tables that a search prints of its winner."""

import re

from olora_ray.data.orders import Order
from olora_ray.runs.settings import Settings
from olora_ray.studies import summary

ORDER = Order.of(["first", "second"])


def cells(best, published, names):
    sides = (Settings().updated(values, "").fitted(ORDER, "") for values in (best, published))
    tables = summary.schedules(ORDER, *sides, names).split("\n\n")
    lines = ([line for line in table.splitlines() if line.strip("- ")] for table in tables)
    return [[re.split(r" {2,}", line.strip()) for line in table] for table in lines]


def test_only_a_setting_that_differs_between_tasks_gets_columns():
    best = {"lambda1": 32, "rank": [4, 16], "epochs": 2, "target_modules": ["q", "k"]}
    names = ["lambda1", "rank", "epochs", "max_steps", "target_modules"]
    by_task, shared = cells(best, {"lambda1": [0.5, 5]}, names)
    assert by_task == [
        ["position", "task", "lambda1", "rank", "published lambda1", "published rank"],
        ["1", "first", "32", "4", "0.5", "8"],
        ["2", "second", "32", "16", "5", "8"],
    ]
    assert shared == [
        ["for all tasks", "value", "published"],
        ["epochs", "2", "1"],
        ["max_steps", "unset", "unset"],
        ["target_modules", "k, q", "q, v"],
    ]
