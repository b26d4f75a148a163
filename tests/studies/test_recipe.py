"""The recipe's settings through whole studies: their steps, tokens, tables and estimates."""

from unittest.mock import patch

import numpy as np
import pytest
from safetensors.torch import load_file

from olora_ray import analysis
from olora_ray.analysis.tables.published import departures
from olora_ray.data.orders import Order
from olora_ray.data.sources import Generated
from olora_ray.engine import training
from olora_ray.execution.local import LocalBackend
from olora_ray.runs import estimates
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.memory import worker_memory
from olora_ray.runs.planner import Planner
from olora_ray.runs.presets import PRESETS, starting_point
from olora_ray.runs.run import Run
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.utils.errors import InputError
from tests.studies.lab import SETTINGS

ORDER = Order.of(["CB", "RTE", "COPA"])
RECIPE = ["lr_schedule", "warmup", "optimizer", "weight_decay", "max_steps"]


@pytest.fixture
def planner(tmp_path):
    return Planner("study", Files(tmp_path / "planned"), Datasets(Generated()), LocalBackend())


def run_of(**changes):
    choice = {name: changes[name] for name in ("method", "trainable") if name in changes}
    settings = starting_point(PRESETS["demo"], ORDER, choice, "paper")
    return Run(ORDER, 1, settings.updated(SETTINGS | changes, "").fitted(ORDER, ""), "train", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"epochs": 2}, 0),
        ({"max_steps": [1, None, 9], "epochs": 2}, 0),
        ({"max_steps": 2, "prelude": "yelp"}, 0),
        ({"method": "mtl", "max_steps": 11}, 0),
        ({"method": "i2i", "fusion_epochs": 2}, 0),
        ({"method": "adapterfusion", "max_steps": 3}, 0),
        ({"method": "replay", "replay_share": 1.0}, 0),
        ({"method": "replay", "replay_share": 0.5, "max_steps": 7}, 0.1),
        ({"method": "hipporag", "retrieval": "random", "replay_share": 1.0, "memory_rows": 9}, 0.1),
        ({"method": "remembering", "capacity": 2, "memory_rows": 9}, 0.1),
    ],
    ids=str,
)
def test_the_planned_tokens_are_those_that_the_steps_take(lab, planner, settings, tolerance):
    settings, taken = settings | {"batch_size": 5}, {}
    batches, lengths_of = training.global_batches, training.lengths_of

    def measured(examples):
        measured.lengths = lengths_of(examples)
        return measured.lengths

    def counted(stage, count):
        for rows in batches(stage, count):
            taken[stage.id] = taken.get(stage.id, 0) + measured.lengths[rows].sum()
            yield rows

    with patch.multiple(training, global_batches=counted, lengths_of=measured):
        lab("train", tasks=ORDER.name, settings=settings)
    planned = estimates.tokens_by_stage(planner, [run_of(**settings)])
    assert {stage: own for stage, (own, _) in planned.items()} == pytest.approx(taken, tolerance)


@pytest.mark.slow
def test_each_task_follows_its_own_recipe_which_the_tables_keep(lab):
    settings = {"lr_schedule": ["linear", "cosine"], "warmup": [0.0, 0.5], "max_steps": [3, None]}
    settings |= {"optimizer": ["adafactor", "sgd"], "weight_decay": [0.1, 0.0]}
    results = lab("train", tasks="CB,RTE", settings=settings | {"batch_size": 4}).results
    assert results.details("steps", results.stages).groupby("stage_id").size()[
        results.stages.stage_id
    ].tolist() == [3, 4]
    for name in ("lr_schedule", "warmup", "optimizer", "weight_decay"):
        assert list(results.runs[name][0]) == list(results.stages[name]) == settings[name]
    np.testing.assert_array_equal(results.stages.max_steps, [3, np.nan])


@pytest.mark.slow
@pytest.mark.parametrize(("method", "own"), [("olora", "adamw"), ("lfpt5", "adafactor")])
def test_naming_a_methods_own_optimizer_changes_nothing_even_in_an_older_store(lab, method, own):
    keywords = {"tasks": "CB", "method": method}
    first = lab("train", **keywords)
    again = lab("train", settings={"optimizer": own}, **keywords)
    assert (again.name, again.run_ids, lab.jobs) == (first.name, first.run_ids, 0)

    files = Files(lab.results)
    rows, notes = tables.read_part(files, "runs", first.run_ids[0])
    tables.write_part(files, "runs", first.run_ids[0], rows.drop_columns(RECIPE), notes)
    later = lab("train", seed=2, **keywords)
    other = lab("train", settings={"optimizer": "sgd"}, **keywords)
    assert other.name != first.name
    runs = analysis.load(lab.results).runs.set_index("run_id")
    runs = runs.loc[[*first.run_ids, *later.run_ids, *other.run_ids]]
    assert runs.optimizer.map(list).tolist() == [[own], [own], ["sgd"]]
    assert runs.recipe.iloc[0] == runs.recipe.iloc[1] != runs.recipe.iloc[2]
    assert ["optimizer" in text for text in departures(runs)] == [False, False, True]


@pytest.mark.parametrize(
    "settings",
    [
        {"warmup": 100},
        {"max_steps": 0},
        {"weight_decay": -0.1},
        {"optimizer": "adam"},
        {"lr_schedule": "polynomial"},
        {"method": "mtl", "max_steps": [1, 2]},
    ],
    ids=str,
)
def test_a_bad_value_is_refused_before_anything_trains(lab, settings):
    with pytest.raises(InputError, match=list(settings)[-1]):
        lab("train", tasks="CB,RTE", settings=settings)
    assert lab.jobs == 0


@pytest.mark.parametrize(
    ("settings", "is_warned"),
    [
        ({"optimizer": ["sgd", "adafactor", "sgd"], "zero_stage": 3}, True),
        ({"optimizer": "adafactor", "offload": True}, True),
        ({"optimizer": "adafactor"}, False),
        ({"optimizer": "sgd", "zero_stage": 3}, False),
    ],
)
def test_adafactor_warns_where_zero_was_asked_to_save_memory(planner, caplog, settings, is_warned):
    planner.plan(run_of(**settings))
    assert any("zero_stage=0" in line for line in caplog.messages) == is_warned


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_memory_estimate_follows_the_optimizer_and_the_adapted_layers(planner, on_gpu):
    def needed(**settings):
        memory = worker_memory(planner, [run_of(**settings)], on_gpu=on_gpu)
        return memory.gpu if on_gpu else memory.host

    weights = 4 * planner.model("demo").skeleton.num_parameters()
    with_moments = needed(method="seqft", optimizer=["sgd", "adamw", "sgd"])
    for optimizer in ("sgd", "adafactor"):
        saved = with_moments - needed(method="seqft", optimizer=optimizer)
        assert saved == pytest.approx(2 * weights)
    shapes = planner.shapes("demo", ("k", "o", "wi", "wo"))
    further = 4 * sum(outputs * inputs for outputs, inputs in shapes)
    assert needed(target_modules="all-linear") - needed() > 0.5 * further


def test_the_host_of_a_gpu_needs_room_for_two_states_and_for_saving_one(planner):
    ewc, seqft = (
        worker_memory(planner, [run_of(method=name)], on_gpu=True).host for name in ("ewc", "seqft")
    )
    weights = 4 * planner.model("demo").skeleton.num_parameters()
    assert ewc - seqft == 4 * 2 * weights  # The Fisher and the anchor are in all four.


@pytest.mark.slow
def test_the_disk_estimate_of_all_linear_layers_is_what_a_stage_stores(lab, planner):
    settings = {"target_modules": "all-linear", "constraint": "kfac"}
    lab("train", tasks=ORDER.name, settings=settings)
    run = run_of(**settings)
    stage = planner.plan(run).stages[0]
    sizes = {}
    for path in (lab.results / "stages" / stage.id).rglob("*.safetensors"):
        tensors = load_file(path)
        sizes["scale" in tensors] = sum(tensor.nbytes for tensor in tensors.values())
    assert sizes[True] == estimates.state_bytes(planner, run.settings, stage)
    assert 0.5 < sizes[False] / estimates.statistics_bytes(planner, run.settings) < 1.05
