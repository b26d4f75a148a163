import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from olora_ray import analysis
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.utils.errors import InputError
from tests.analysis.stores import Store

PAPER = {"model": "google-t5/t5-large", "data_source": "benchmark", "max_source_tokens": 512}
PAPER |= {"validation_rows": 0}


def test_metrics_follow_from_the_stored_scores(tmp_path):
    Store(tmp_path).add(lambda1=0.5)  # Its last row is 80 - 6, 78 - 4, 78 - 2 and 78.
    (run,) = analysis.run_metrics(analysis.load(tmp_path)).itertuples()
    assert (run.average_accuracy, run.learning_accuracy) == (75.5, 78.5)
    assert (run.backward_transfer, run.forgetting) == (-4, 4)


def test_a_missing_cell_gives_a_missing_metric_and_a_missing_mean(tmp_path):
    store = Store(tmp_path)
    store.add(seed=0)
    store.add(seed=1, skip=[(2, "north")])
    store.add(seed=2, stop=2)
    results = analysis.load(tmp_path)
    runs, (means,) = analysis.run_metrics(results), analysis.summary(results).to_dict("records")
    assert list(runs.forgetting.isna()) == [False, True, True]
    assert list(runs.average_accuracy.isna()) == [False, False, True]
    assert runs.forward_transfer.isna().all()
    assert (means["seeds"], means["average_accuracy"]) == (2, 68)
    assert means["forgetting"] != means["forgetting"]


def test_means_are_over_seeds_and_leave_out_trials_and_repeats(tmp_path):
    store = Store(tmp_path, noise=2)
    kept = [store.add(seed) for seed in range(3)]
    store.add(0, study="again")
    store.add(7, role="trial", label="constant")
    store.add(8, role="baseline")
    results = analysis.load(tmp_path)
    accuracy = analysis.run_metrics(results).set_index("run_id").average_accuracy[kept]
    (row,) = analysis.summary(results).itertuples()
    assert row.seeds == 3
    assert (row.average_accuracy, row.average_accuracy_std) == pytest.approx(
        (accuracy.mean(), accuracy.std())
    )


@pytest.mark.parametrize(
    "change",
    [
        {"lambda1": 5.0},
        {"model": "other"},
        {"model_revision": "other"},
        {"data_source": "generated"},
        {"train_rows": 8},
        {"max_source_tokens": 64},
        {"init_adapter": "0123456789"},
    ],
    ids=str,
)
def test_runs_that_differ_in_more_than_the_seed_are_never_averaged(tmp_path, change):
    store = Store(tmp_path)
    store.add(0)
    store.add(1, **change)
    assert list(analysis.summary(analysis.load(tmp_path)).seeds) == [1, 1]


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({}, True),
        ({"model": "google-t5/t5-small"}, False),
        ({"data_source": "folder:CL_Benchmark"}, False),
        ({"train_rows": 100}, False),
        ({"validation_rows": 500}, False),
        ({"test_rows": 100}, False),
        ({"max_source_tokens": 64}, False),
        ({"name_dataset": False}, False),
        ({"init_adapter": "0123456789"}, False),
        ({"splits": ("validation",)}, False),
    ],
    ids=str,
)
def test_published_figures_stand_only_beside_the_papers_set_up(tmp_path, change, shown):
    Store(tmp_path).add(tasks=ORDERS[1], task_order="1", **PAPER | {"name_dataset": True} | change)
    table = analysis.paper_table(analysis.load(tmp_path)).set_index("method")
    assert list(table["1"][table.index == "O-LoRA"]) == ([75.4] if shown else [])


def test_the_papers_table_has_a_mean_only_over_all_three_orders(tmp_path):
    store = Store(tmp_path, noise=2)
    for order in (1, 2, 3, 4):
        store.add(tasks=ORDERS[order], task_order=str(order))
    (row,) = analysis.paper_table(analysis.load(tmp_path)).to_dict("records")
    assert list(row)[-5:] == ["1", "2", "3", "mean 1–3", "4"]
    assert row["mean 1–3"] == pytest.approx((row["1"] + row["2"] + row["3"]) / 3)


def test_reused_stages_count_as_saved(tmp_path):
    store = Store(tmp_path)
    store.add(lambda1=0.0)
    store.add(lambda1=[0.0, 0.0, 0.0, 5.0])
    (row,) = analysis.compute(analysis.load(tmp_path)).itertuples(index=False)
    assert row[2:] == (5, 3, 50, 10, 36)


def test_a_run_in_progress_is_unseen_and_a_damaged_file_is_named(tmp_path):
    store = Store(tmp_path)
    whole, running, damaged = (store.add(seed) for seed in range(3))
    (tmp_path / f"tables/runs/{running}.parquet").unlink()
    (tmp_path / f"tables/scores/{damaged}.parquet").write_bytes(b"PAR1")
    results = analysis.load(tmp_path)
    assert set(results.scores.run_id) == {whole}
    assert set(results.runs.run_id) == {whole, damaged}
    assert results.damaged == [f"tables/scores/{damaged}.parquet"]


def test_a_later_format_is_refused_and_an_earlier_one_lacks_columns(tmp_path):
    path = tmp_path / f"tables/runs/{Store(tmp_path).add()}.parquet"
    rows = pq.read_table(path)
    pq.write_table(rows.drop_columns("init_adapter"), path)
    assert analysis.load(tmp_path).runs.init_adapter.isna().all()
    pq.write_table(rows.replace_schema_metadata({"olora_ray_format": "99"}), path)
    with pytest.raises(InputError, match="has format 99"):
        analysis.load(tmp_path)


def test_one_study_can_be_read_alone(tmp_path):
    store = Store(tmp_path)
    store.add(study="first")
    second = store.add(study="second")
    assert set(analysis.load(tmp_path, "second").stages.run_id) == {second}
    with pytest.raises(InputError, match="Did you mean second"):
        analysis.load(tmp_path, "secnod")
    shutil.rmtree(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        analysis.load(tmp_path)


def test_it_needs_neither_torch_nor_ray(tmp_path):
    Store(tmp_path).add(tasks=["north"])
    script = (
        "import sys; sys.modules.update(torch=None, ray=None, transformers=None)\n"
        "from olora_ray.analyze import main\n"
        "sys.exit(main([sys.argv[1], '--html', sys.argv[1] + '/page.html']))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
    assert ">80.0<" in (tmp_path / "page.html").read_text()


def test_rows_from_before_projections_pool_with_new_ones_and_published_means_o_lora(
    tmp_path, monkeypatch
):
    store = Store(tmp_path)
    form = {"factor": ["A"] * 4, "update_norm": [None] * 4, "lambda1": 5.0}
    later = {"projection": ["none"] * 4, "energy": [0.9] * 4}
    store.add(2, constraint=["olora"] * 4, **form, **later, statistics_rows=48, statistics_rank=160)
    with monkeypatch.context() as patch:
        patch.setattr("olora_ray.store.tables.FORMAT", 1)
        store.add(1, constraint=["olora"] * 4, **form)
        store.add(1, constraint=["nlora"] * 4, **form)
    rows = analysis.summary(analysis.load(tmp_path))
    assert rows[["schedule", "constraint", "seeds"]].to_numpy().tolist() == [
        ["published", "olora", 2],
        ["at the published λ values", "nlora", 1],
    ]
