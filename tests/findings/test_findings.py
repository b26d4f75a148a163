"""docs/findings.md, the README's headline and the shipped schedule say what the tables hold."""

from collections import Counter
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest

from olora_ray import analysis, analyze
from olora_ray.data.catalogue import ORDERS, Order
from olora_ray.data.sources import open_source
from olora_ray.declarations import PER_TASK
from olora_ray.runs.datasets import Datasets
from olora_ray.settings.presets import PRESETS
from olora_ray.settings.schedule import ScheduleFile
from olora_ray.settings.schema import Settings
from olora_ray.settings.shipped import SCHEDULES
from tests.findings.pages import ROOT, table_rows

BENCHMARK = ROOT.parent / "shared" / "CL_Benchmark"
METRICS = {
    "average": "average_accuracy",
    "learning": "learning_accuracy",
    "forgetting": "forgetting",
}
FIVE = Order.of(ORDERS[5])


@cache
def page(name="docs/findings.md"):
    return (ROOT / name).read_text().replace("−", "-")


@cache
def load(study=None, folder="constraints"):
    return analysis.load(ROOT / "findings" / folder, study)


def rows_under(heading):
    return list(table_rows(page().partition(f"# {heading}\n")[2].partition("\n#")[0]))


def cells_under(heading, column):
    """The filled cells of each row, by its name in `column` less any remark in brackets."""
    rows = [{name: cell for name, cell in row.items() if cell} for row in rows_under(heading)]
    return {row.pop(column).partition(" (")[0]: row for row in rows}


def opening(name="docs/findings.md"):
    return " ".join(page(name).partition("\n## Commands")[0].split())


def levels(runs):
    return {name: f"{runs[metric].mean():z.1f}" for name, metric in METRICS.items()}


def interval(row):
    return f"{row.difference:+z.1f} ({row.low:+z.1f} to {row.high:+z.1f})"


def variants(results):
    """By label, its cells in a table of the page."""
    runs = results.metrics.query("split == 'test'")
    cells = {label: levels(seeds) for label, seeds in runs.groupby("label")}
    for name, metric in METRICS.items():
        for row in analysis.comparisons(results).itertuples():
            if (row.split, row.metric) == ("test", metric):
                cells[row.label][f"Δ {name}"] = interval(row)
    return cells


def contenders():
    """By label, its cells in the table of the confirmation."""
    results = load("order5")
    columns = {"average": "average_accuracy", "learning": "learning_accuracy"}
    columns["backward transfer"] = "backward_transfer"
    cells = {
        label: {name: f"{seeds[metric].mean():z.1f}" for name, metric in columns.items()}
        for label, seeds in results.metrics.query("role == 'confirmation'").groupby("label")
    }
    for row in analysis.comparisons(results).query("label == 'winner'").itertuples():
        for name in ("average", "learning"):
            if row.metric == columns[name]:
                cells[row.against][f"winner's lead in {name}"] = interval(row)
    return cells


@pytest.mark.parametrize(
    ("heading", "study", "folder"),
    [
        ("λ1", "lambda1", "constraints"),
        ("λ2", "lambda2", "constraints"),
        ("Rank", "rank", "constraints"),
        ("Controls", "controls", "constraints"),
        ("Form and factor", "penalty", "constraints"),
        ("On a second CPU", "lambda1", "second-cpu"),
    ],
)
def test_each_variant_has_its_row(heading, study, folder):
    assert cells_under(heading, "run") == variants(load(study, folder))


@pytest.mark.parametrize("name", ["docs/findings.md", "README.md"])
def test_the_headline_is_that_of_the_tables(name):
    text = opening(name)
    here, there = (variants(load("lambda1", folder)) for folder in ("constraints", "second-cpu"))
    for cells in (here, there):
        free, held = cells["base"], cells["lambda1=5"]
        assert f"from {free['forgetting']} to {held['forgetting']}" in text
        assert held["Δ average"] in text
    assert here["lambda1=5"]["Δ learning"] in text
    for rival in ("best constant", "published", "unconstrained"):
        assert contenders()[rival]["winner's lead in average"] in text
    assert contenders()["unconstrained"]["winner's lead in learning"] in text


def test_the_opening_gives_the_trade_that_lambda2_makes():
    cells = variants(load("lambda2"))["lambda2=0.1"]
    assert f"by {cells['Δ forgetting']}, but learning by {cells['Δ learning']}" in opening()


def test_the_figure_of_the_readme_is_that_of_the_tables(tmp_path):
    def marks(path):
        return [float(mark.get("x")) for mark in ElementTree.parse(path).iterfind(".//{*}use")]

    analyze.main([f"{ROOT}/findings/constraints", "--study", "lambda1", "--figures", str(tmp_path)])
    drawn = marks(tmp_path / "comparisons.svg")
    assert len(drawn) > 4 * len(METRICS)
    assert marks(ROOT / "docs/lambda1.svg") == pytest.approx(drawn, abs=0.5)


@pytest.mark.parametrize(
    ("study", "folder", "label", "metric"),
    [
        ("lambda1", "constraints", "lambda1=5", "forgetting"),
        ("lambda1", "second-cpu", "lambda1=5", "forgetting"),
        ("rank", "constraints", "rank=2", "learning"),
        ("rank", "constraints", "rank=4", "learning"),
    ],
)
def test_what_is_said_to_fall_on_every_seed_does(study, folder, label, metric):
    runs = load(study, folder).metrics.query("split == 'test'")
    values = runs.pivot(index="seed", columns="label", values=METRICS[metric])
    assert list(values[label] < values["base"]) == [True] * 3


def test_a_penalty_on_b_shrinks_the_update():
    results = load("penalty")
    stages = results.stages.query("task == 'amazon'").merge(results.runs[["run_id", "label"]])
    norms = stages.groupby("label").update_norm.mean()
    a, b = (norms[f"penalty=l1, factor={factor}, lambda1=5"] for factor in "AB")
    text = " ".join(page().split())
    assert f"its norm is {norms['base']:.1f} with no penalty" in text
    assert f"it is {a:.1f} on `A` but {b:.1f} on `B`" in text


def test_each_contender_has_its_row():
    assert cells_under("Confirmation", "schedule") == contenders()


def test_each_whole_trial_of_order_5_has_its_row():
    expected = {}
    for run_id, run in load("order5").metrics.query("searched and whole").groupby("run_id"):
        trial = load("order5").run(run_id)
        name = f"constant λ1 = {trial.lambda1[-1]:g}" if trial.label == "constant" else trial.label
        expected[name] = levels(run)
    assert cells_under("Search", "trial") == expected


def test_what_is_said_of_the_search():
    results, text = load("order5"), " ".join(page().split())
    runs = results.runs.query("role != 'confirmation'")
    runs = runs.assign(first=runs.lambda1.str[2], last=runs.lambda1.str[-1])
    (incumbent,) = runs.query("label == 'constant' and last == 50").run_id
    (dropped,) = [
        run.run_id
        for run in runs.query("positions == 11 and first == 0").itertuples()
        if (run.lambda1[10], run.rank[10], run.lambda2[10]) == (50, 8, 0)
    ]
    lead = results.matrices[dropped, "validation"] - results.matrices[incumbent, "validation"]
    assert f"{lead[3, :3].mean():.1f} points ahead at task 3" in text
    assert f"task 11 it was {-lead[11, :11].mean():.1f} behind" in text

    published, constant = (
        results.stages[results.stages.run_id == run].reset_index()
        for run in runs.query("last == 5 and whole").sort_values("trial").run_id
    )
    shrunk, free = (stages.update_norm[published.lambda2 > 0] for stages in (published, constant))
    assert len(shrunk) == 10
    assert f"{shrunk.max():.1f} or less, against {free.min():.1f} or more" in text


def test_the_shipped_schedule_is_the_winner_and_names_its_model():
    (winner,) = load("order5").runs.query("won").itertuples()
    values = ScheduleFile.read("t5-small-order5").for_order(FIVE)
    names = [name for name in PER_TASK if name in values]
    assert set(names) == {"lambda1", "lambda2", "rank"}
    assert [values[name] for name in names] == [tuple(getattr(winner, name)) for name in names]
    heading = (SCHEDULES / "t5-small-order5.yaml").read_text()
    assert winner.run_id in heading
    assert f"Model: {winner.model}." in heading


def test_each_task_has_its_learning_accuracy():
    results = load("order5")
    constants = results.runs.query("label == 'constant'").run_id
    learned = np.mean([results.matrices[run, "validation"][1:].diagonal() for run in constants], 0)
    row = rows_under("What t5-small learns")[0]
    assert [row[task] for task in FIVE.tasks] == [f"{value:.0f}" for value in learned]


@pytest.mark.skipif(not BENCHMARK.is_dir(), reason="no copy of the benchmark")
def test_each_task_has_its_majority_rate():
    datasets, small = Datasets(open_source(BENCHMARK)), Settings(**PRESETS["small"].settings)
    printed = rows_under("What t5-small learns")[1]
    for task in FIVE.tasks:
        labels = Counter(row.label for row in datasets.rows(task, "validation", small))
        assert printed[task] == f"{100 * max(labels.values()) / labels.total():.0f}", task
