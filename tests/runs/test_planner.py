from dataclasses import replace

import pytest

from olora_ray.data.orders import Order
from olora_ray.data.sources import Generated
from olora_ray.execution.local import LocalBackend
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.planner import Planner
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.store.files import Files
from olora_ray.utils.errors import InputError

ORDER = Order.of(["CB", "RTE", "MNLI"])


def plan(source=None, seed=1, study="one", results="results", **changes):
    settings = Settings().updated(PRESETS["demo"].settings | changes, "").fitted(ORDER, "")
    planner = Planner(study, Files(results), Datasets(source or Generated()), LocalBackend())
    return planner.plan(Run(ORDER, seed, settings, "train", "mine"))


def shared(**changes):
    """For each position, whether the stage is the one that the defaults give."""
    return [a.id == b.id for a, b in zip(plan().stages, plan(**changes).stages, strict=True)]


@pytest.mark.parametrize(
    "changes",
    [
        {"lambda1": [99, 0.5, 0.5]},
        {"alpha": 32},
        {"subspace_rank": 3},
        {"optimizer": "adamw", "lr_schedule": "constant", "warmup": 0, "weight_decay": 0},
        {"max_steps": 7, "epochs": 5},  # One epoch has 7 steps.
        {"zero_stage": 3, "token_budget": 64, "gradient_checkpointing": True},
        {"matrix": "diagonal", "scoring": "generate", "test_rows": 5},
        {"study": "other", "results": "elsewhere"},
    ],
)
def test_what_cannot_change_the_weights_changes_no_id(changes):
    assert shared(**changes) == [True] * 3


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 2},
        {"model": "demo-narrow"},
        {"precision": "bf16"},
        {"train_rows": 100},
        {"name_dataset": False},
        {"target_modules": ["v"]},
        {"lambda2": 0.1},
        {"rank": 4},
        {"alpha": 8},
        {"learning_rate": 0.1},
        {"epochs": 3},
        {"max_steps": 6},
        {"max_steps": 8},
        {"lr_schedule": "linear"},
        {"warmup": 0.01},
        {"weight_decay": 0.1},
        {"optimizer": "sgd"},
        {"target_modules": "all-linear"},
        {"batch_size": 3},
        {"dropout": 0.3},
        {"lora_dropout": 0.3},
        {"max_grad_norm": 0.3},
        {"update_norm": 1},
        {"constraint": "nlora"},
    ],
)
def test_what_can_change_the_weights_changes_every_id(changes):
    assert shared(**changes) == [False] * 3


@pytest.mark.parametrize(
    ("base", "changes", "is_same"),
    [
        ({"max_steps": 3}, {"epochs": 4}, True),
        ({"max_steps": 1}, {"lr_schedule": "cosine", "warmup": 0.5}, True),
        ({"batch_size": 500}, {"lr_schedule": "linear", "warmup": 0.5}, True),
        ({"warmup": 1}, {"lr_schedule": "linear"}, True),
        ({"epochs": 2}, {"max_steps": 14}, True),
        ({"method": "i2i", "max_steps": 3}, {"fusion_epochs": 5}, True),
        ({"method": "lfpt5"}, {"optimizer": "adafactor"}, True),
        ({"method": "hipporag", "memory_use": "demonstrations"}, {"max_steps": 3}, True),
        (
            {"target_modules": ["q", "k", "v", "o", "wi", "wo"]},
            {"target_modules": "all-linear"},
            True,
        ),
        ({"method": "lfpt5"}, {"optimizer": "adamw"}, False),
        # The replayed rows make a second step, and an eighth.
        ({"method": "replay", "batch_size": 112}, {"lr_schedule": "linear"}, False),
        ({"method": "replay"}, {"max_steps": 7}, False),
        ({"method": "adapterfusion", "fusion_epochs": 2}, {"max_steps": 7}, False),
    ],
)
def test_a_recipe_changes_an_id_only_if_it_can_change_the_steps(base, changes, is_same):
    assert (plan(**base).stages[-1].id == plan(**base | changes).stages[-1].id) == is_same


def test_schedules_share_the_stages_before_their_first_difference():
    assert shared(lambda1=[0.5, 7, 0.5]) == [True, False, False]
    assert shared(max_steps=[None, None, 2]) == [True, True, False]
    assert shared(penalty="squared") == shared(factor="B") == [True, False, False]


def test_one_changed_row_changes_the_id_from_its_task_on():
    class Edited(Generated):
        def rows(self, task, part):
            rows = super().rows(task, part)
            return [row._replace(text=row.text + " !") for row in rows] if task == "RTE" else rows

    assert shared(source=Edited()) == [True, False, False]


@pytest.mark.parametrize(
    ("matrix", "cells"),
    [
        ("seen", [[], ["CB"], ["CB", "RTE"], ["CB", "RTE", "MNLI"]]),
        ("diagonal", [[], ["CB"], ["RTE"], ["CB", "RTE", "MNLI"]]),
        ("transfer", [["CB", "RTE", "MNLI"], ["CB", "RTE"], *[["CB", "RTE", "MNLI"]] * 2]),
    ],
)
def test_how_much_of_the_matrix_is_scored(matrix, cells):
    assert [[e.task for e in row] for row in plan(matrix=matrix).evaluations] == cells


def test_a_run_on_validation_reads_no_test_row():
    class Sealed(Generated):
        def rows(self, task, part):
            assert part == "train"
            return super().rows(task, part)

    assert replace(plan(Sealed()), results="") == replace(plan(), results="")


def test_ranks_that_outgrow_the_layer_are_warned_of(caplog):
    plan(rank=42)
    assert not caplog.text
    plan(rank=43)
    assert "add up to 129, but the narrowest adapted layer is 128 wide" in caplog.text


def test_an_unknown_target_module_is_refused():
    with pytest.raises(InputError, match="no linear layer 'qq'"):
        plan(target_modules=["qq"])


def test_a_setting_of_another_method_changes_no_id():
    ids = [plan(method="seqlora", **changes).stages[-1].id for changes in ({}, {"lambda1": 9})]
    assert ids[0] == ids[1] != plan().stages[-1].id


@pytest.mark.parametrize("method", ["ewc", "lwf", "lfpt5"])
def test_a_guard_of_earlier_tasks_has_no_say_in_the_first_stage(method):
    weak, strong = (plan(method=method, lambda1=value).stages for value in (1, 2))
    assert [a.id == b.id for a, b in zip(weak, strong, strict=True)] == [True, False, False]
