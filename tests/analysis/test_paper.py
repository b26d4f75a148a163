"""Runs that train on all rows: beside the paper's figures, and apart from those that do not."""

import json

import pytest

from olora_ray import analysis
from olora_ray.analysis import report
from olora_ray.analyze import main
from olora_ray.data.benchmarks.olora import ORDERS
from tests.analysis.stores import Store, ablation

T5_LARGE = {
    **{"model": "google-t5/t5-large", "data_source": "benchmark"},
    **{"max_source_tokens": 512, "name_dataset": True},
}
ORDER_1 = {"tasks": ORDERS[1], "task_order": "1"}
AS_PUBLISHED = {
    **T5_LARGE,
    **ORDER_1,
    **{"validation_rows": 0, "truncation": "tail", "precision": "bf16", "lambda1": 0.5},
    **{"batch_size": [64] * 4, "target_modules": ["q", "v"]},
}
OLORA = {"factor": ["A"] * 4, "projection": ["none"] * 4, "update_norm": [None] * 4}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({}, ""),
        ({"truncation": "passage", "precision": "fp32"}, "precision=fp32, truncation=passage"),
        ({"batch_size": [8] * 4, "learning_rate": 1e-4}, "learning_rate=0.0001, batch_size=8"),
        ({"rank": 4}, "rank=4, alpha=16"),
        ({"constraint": ["kfac"] * 4, "lambda1": 100.0, **OLORA}, "lambda1=100, constraint=kfac"),
        ({"lambda1": [0.5, 1.0, 2.0, 0.5]}, "own lambda1 for each task"),
        ({"target_modules": ["k", "q"]}, "target_modules=k+q"),
        ({"zero_stage": 3, "matrix": "diagonal"}, ""),
    ],
    ids=str,
)
def test_every_other_departure_from_the_paper_is_named(tmp_path, change, named):
    Store(tmp_path).add(**AS_PUBLISHED | change)
    table = analysis.paper_table(analysis.load(tmp_path))
    assert list(table.departures[table.source == "measured"]) == [named]
    assert list(table["1"][table.method == "O-LoRA"]) == [75.4]


def test_the_published_schedule_of_a_long_order_is_no_departure(tmp_path):
    lambda2 = [0, 0.1, 0, 0.1, 0.1, 0, 0.1, 0.3, 0.1, 0.5, 0, 0.1, 0, 0.1, 0.1]
    order = {"tasks": ORDERS[5], "task_order": "5", "batch_size": [64] * 15}
    Store(tmp_path).add(**AS_PUBLISHED | order | {"lambda1": 5.0, "lambda2": lambda2})
    assert set(analysis.paper_table(analysis.load(tmp_path)).departures) == {""}


def test_a_row_that_shares_the_table_without_the_papers_rows_says_so(tmp_path):
    variants = {"held out": {"validation_rows": 500}}
    ablation(Store(tmp_path), [0], variants, **AS_PUBLISHED | {"truncation": "passage"})
    printed = report.everything(report.chapters(analysis.load(tmp_path)))
    (line,) = [line for line in printed.splitlines() if "validation" in line and "500" in line]
    assert "held out" in line and "truncation=passage, validation_rows=500" in line


def test_an_arm_that_is_compared_with_one_on_all_rows_says_what_it_held_out(tmp_path):
    store = Store(tmp_path)
    store.add(study="all", **AS_PUBLISHED)
    store.add(study="some", **AS_PUBLISHED | {"validation_rows": 500})
    (chapter,) = report.chapters(analysis.load(tmp_path), ["all/published", "some/published"])
    rows = chapter.frames["paper_table"].query("source == 'measured'")
    has_all_rows = rows.setup.str.endswith("with no rows held out")
    assert list(rows.departures[has_all_rows]) == [""]
    assert list(rows.departures[~has_all_rows]) == ["validation_rows=500"]


def test_a_search_that_is_confirmed_on_all_rows_is_one_chapter_with_its_winner(tmp_path):
    all_rows = {"validation_rows": 0}
    store = Store(tmp_path, noise=0.3)
    store.search({"1": ORDERS[1]}, confirmed_with=all_rows, validation_rows=500, **T5_LARGE)
    results = analysis.load(tmp_path)
    (chapter,) = report.chapters(results)
    assert set(results.runs.validation_rows) == {0, 500}
    assert not results.runs.label.str.startswith("replaced").any()
    assert results.runs.own_setup.all()
    winner = analysis.comparisons(results).query("label == 'winner'")
    assert set(winner.against) == {"unconstrained", "best constant", "published"}
    assert set(winner.seeds) == {3}
    assert "paper" in set(analysis.paper_table(results).source)
    shown = [arm.run_ids[0] for arm in chapter.featured_orders[0].arms]
    assert [results.run(run_id).label for run_id in shown] == ["winner", "unconstrained"]


def test_a_winner_on_all_rows_is_still_replaced_by_another_schedule(tmp_path):
    store = Store(tmp_path)
    old = store.add(role="confirmation", label="winner", lambda1=9.0, validation_rows=0, **ORDER_1)
    store.search({"1": ORDERS[1]}, [1], {"validation_rows": 0}, validation_rows=500)
    runs = analysis.load(tmp_path).runs
    assert list(runs.run_id[runs.label.str.startswith("replaced")]) == [old]


def test_confirmations_of_one_study_on_different_rows_make_no_pair(tmp_path):
    store = Store(tmp_path)
    store.add(role="confirmation", label="unconstrained", validation_rows=500)
    store.add(role="confirmation", label="winner", lambda1=1.0, validation_rows=0)
    assert analysis.comparisons(analysis.load(tmp_path)).empty


@pytest.mark.parametrize("held_out", [0, 100])
def test_runs_that_trained_on_different_rows_are_never_pooled_or_paired(tmp_path, held_out):
    store = Store(tmp_path)
    for order in (1, 2):
        store.add(tasks=ORDERS[order], task_order=str(order), validation_rows=500, **T5_LARGE)
    other = {"validation_rows": held_out, **T5_LARGE}
    store.add(tasks=ORDERS[3], task_order="3", **other)
    store.add(1, **ORDER_1, **other)
    store.add(label="stronger", lambda1=5.0, **ORDER_1, **other)
    results = analysis.load(tmp_path)
    assert len(report.chapters(results)) == 2
    assert set(analysis.summary(results).seeds) == {1}
    assert "mean 1–3" not in analysis.paper_table(results)
    assert analysis.paired_effects(results).empty
    assert analysis.trends(results).empty


def test_a_store_with_test_scores_alone_gets_the_whole_report(tmp_path, capsys):
    sweep = {f"lambda1={value}": {"lambda1": value} for value in (0.0, 5.0)}
    ablation(Store(tmp_path, noise=0.3, detail=True), range(2), sweep, **AS_PUBLISHED)
    page, tables = tmp_path / "page.html", tmp_path / "csv"
    assert main([str(tmp_path), "--json", "--html", str(page), "--tables", str(tables)]) == 0
    record = json.loads(capsys.readouterr().out)
    assert {row["split"] for row in record["runs"]} == {"test"}
    assert {row["sweep"] for row in record["trends"]} == {"λ1"}
    assert "O-LoRA (paper, T5-large)" in page.read_text()
    assert "lambda1=5" in (tables / "paper_table.csv").read_text()
