"""The findings, the README's headline and the shipped schedules say what the tables hold."""

import re
from collections import Counter
from functools import cache
from itertools import combinations, product
from xml.etree import ElementTree

import numpy as np
import pytest

from olora_ray import analysis, analyze
from olora_ray.analysis.report import chapters
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.data.sources import open_source
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.schedules import ScheduleFile
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import SCHEDULES
from olora_ray.settings.declarations import PER_TASK
from olora_ray.studies.ablate.plan import Plan
from tests.findings.pages import ROOT, interval, table_rows

BENCHMARK = ROOT.parent / "shared" / "CL_Benchmark"
METRICS = {
    "average": "average_accuracy",
    "learning": "learning_accuracy",
    "forgetting": "forgetting",
}
AT_THE_END = {
    "average": "average_accuracy",
    "learning": "learning_accuracy",
    "backward transfer": "backward_transfer",
}
_FIGURE = r"[-+]?\d+\.\d+"
FIVE = Order.of(ORDERS[5])
PAGES = "docs/results/findings.md", "docs/results/ablations.md", "docs/results/search.md"


@cache
def read(pages):
    return "\n".join((ROOT / page).read_text() for page in pages).replace("−", "-")


@cache
def load(study=None, folder="constraints"):
    return analysis.load(ROOT / "findings" / folder, study)


def has_row(cells, label=None):
    """Whether a table of the pages has a row with these cells, that starts with `label`."""
    return any(
        cells.items() <= row.items()
        and label in (None, next(iter(row.values())).partition(" (")[0])
        for row in table_rows(read(PAGES))
    )


def is_stated(*figures, pages=PAGES):
    """Whether one paragraph outside the tables has all of these figures, in any words."""
    wanted = set(re.findall(_FIGURE, " ".join(figures)))
    paragraphs = [text for text in read(pages).split("\n\n") if not text.startswith("|")]
    return any(wanted <= set(re.findall(_FIGURE, text)) for text in paragraphs)


def levels(runs):
    return {name: f"{runs[metric].mean():z.1f}" for name, metric in METRICS.items()}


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
    columns = AT_THE_END
    cells = {
        label: {name: f"{seeds[metric].mean():z.1f}" for name, metric in columns.items()}
        for label, seeds in results.metrics.query("role == 'confirmation'").groupby("label")
    }
    for row in analysis.comparisons(results).query("label == 'winner'").itertuples():
        for name in ("average", "learning"):
            if row.metric == columns[name]:
                cells[row.against][f"winner's lead in {name}"] = interval(row)
    return cells


@pytest.mark.parametrize("study", ["lambda1", "lambda2", "controls"])
def test_each_variant_has_its_row(study):
    for label, cells in variants(load(study)).items():
        assert has_row(cells, label), label


def leads(first, second):
    """Over all orders, by column of the page."""
    rows = analysis.compare(load("orders", "orders"), f"orders/{first}", f"orders/{second}")
    found = {row.metric: interval(row) for row in rows.itertuples()}
    cells = {name: found[metric] for name, metric in AT_THE_END.items()}
    return cells | {"pairs": str(rows.pairs[0])}


@pytest.mark.parametrize("name", ["docs/results/findings.md", "README.md"])
def test_the_headline_is_that_of_the_tables(name):
    ours, theirs = leads("kfac", "base"), leads("olora", "base")
    assert is_stated(ours["backward transfer"], ours["average"], theirs["average"], pages=(name,))


def test_the_trends_are_those_of_the_tables():
    for study in ("lambda1", "lambda2"):
        rows = analysis.trends(load(study)).query("split == 'test'").set_index("metric")
        assert is_stated(*(interval(rows.loc[m]) for m in ("forgetting", "learning_accuracy")))
        assert rows.verdict.forgetting == "too few seeds to say"
    bases = (variants(load("lambda1", folder))["base"] for folder in ("constraints", "second-cpu"))
    assert is_stated(*(base["forgetting"] for base in bases))


@pytest.mark.parametrize(
    ("folder", "advised"),
    [
        ("orders", {"orders": "kfac (λ1 = 100)", "ceiling": None}),
        ("kinds", {"constraints5": "winner (kfac, λ1 = 100)"}),
        ("constraints", {"order5": "winner (O-LoRA, λ1 by task)", "controls": "no constraint"}),
    ],
)
def test_the_report_opens_with_the_study_and_the_arm_that_the_pages_speak_of(folder, advised):
    (chapter,) = chapters(load(folder=folder))
    assert chapter.subject.name == next(iter(advised))
    assert {s.name: s.advice.arm for s in chapter.studies if s.name in advised} == advised
    assert set(chapter.subject.contrasts.covers.dropna()) <= {"seeds"}


def test_kfac_is_not_advised_as_better_than_nullspace():
    (chapter,) = chapters(load("orders", "orders"))
    assert chapter.subject.advice.rivals(beaten=False) == ["nullspace (energy = 0.8)"]


@pytest.mark.slow
def test_the_figure_of_the_readme_is_that_of_the_tables(tmp_path):
    def marks(path):
        return [float(mark.get("x")) for mark in ElementTree.parse(path).iterfind(".//{*}use")]

    analyze.main([f"{ROOT}/findings/orders", "--study", "orders", "--figures", str(tmp_path)])
    drawn = marks(tmp_path / "answer.svg")
    assert len(drawn) > 4 * len(METRICS)
    assert marks(ROOT / "docs/results/orders.svg") == pytest.approx(drawn, abs=0.5)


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
    assert is_stated(*(f"{norm:.1f}" for norm in (norms["base"], a, b)))


def test_each_contender_has_its_row():
    for label, cells in contenders().items():
        assert has_row(cells, label), label


def test_the_search_over_kinds_has_its_rows_and_its_headline():
    results = load("constraints5", "kinds")
    runs = results.metrics.query("split == 'test'").set_index("label")
    ahead = runs.average_accuracy["winner"] - runs.average_accuracy
    for run in runs.drop("best constant").itertuples():
        cells = {"average": run.average_accuracy, "learning": run.learning_accuracy}
        cells["backward transfer"] = run.backward_transfer
        lead = {"winner's lead": f"{ahead[run.Index]:+.1f}" if ahead[run.Index] else ""}
        assert has_row({name: f"{v:.1f}" for name, v in cells.items()} | lead, run.Index)
    assert is_stated(f"{results.metrics.query('won').average_accuracy.item():.1f}")


def test_each_constraint_has_its_row_on_each_order_and_against_each_other():
    names = {"base": "no constraint", "olora": "O-LoRA", "kfac": "`kfac`"}
    names["nullspace"] = "`nullspace`"
    runs = load("orders", "orders").metrics.query("split == 'test'")
    runs = runs.groupby(["task_order", "label"])
    assert len(runs) == 3 * len(names)
    for (order, label), seeds in runs:
        cells = {name: f"{seeds[metric].mean():z.1f}" for name, metric in AT_THE_END.items()}
        assert has_row(cells | {"order": order, "seeds": str(len(seeds))}, names[label]), cells
    for pair in combinations(["kfac", "nullspace", "olora", "base"], 2):
        assert has_row(leads(*pair), " minus ".join(map(names.get, pair))), pair


def test_the_gains_that_are_called_clear_are_so_after_correction():
    rows = analysis.comparisons(load("orders", "orders"))
    rows = rows[(rows.split == "test") & (rows.pairs > 3)].set_index(["label", "metric"])
    for gain in product(["kfac", "nullspace"], ["average_accuracy", "backward_transfer"]):
        assert rows.verdict[gain] == "higher", gain


def test_joint_training_has_its_figures():
    results = load(folder="orders")
    runs = results.metrics.query("label == 'joint' and split == 'test'")
    figures = [f"{runs.average_accuracy.mean():.1f}"]
    for other in ("base", "kfac"):
        (row,) = analysis.compare(results, "ceiling/joint", f"orders/{other}").itertuples()
        figures.append(interval(row))
    assert is_stated(*figures)


def test_the_plan_has_the_energy_that_did_best_on_validation():
    runs = load("energy5", "kinds").metrics.query("label == 'constant'")
    assert set(runs.split) == {"validation"}
    found = runs.average_accuracy.set_axis(runs.energy.str[-1])
    assert is_stated(*map(str, found.index), *map("{:.1f}".format, found))
    variants = Plan.read(str(ROOT / "findings/plans/orders.yaml"), "small").variants
    assert [v.changes["energy"] for v in variants if v.label == "nullspace"] == [found.idxmax()]


def test_the_shipped_kfac_schedule_is_the_winner_of_its_search():
    (winner,) = load("constraints5", "kinds").runs.query("won").itertuples()
    values = ScheduleFile.read("t5-small-kfac").for_order(FIVE)
    assert values.keys() == {"constraint", "lambda1", "lambda2", "rank"}
    assert values == {name: tuple(getattr(winner, name)) for name in values}


def test_what_is_said_of_the_search():
    results = load("order5")
    runs = results.runs.query("role != 'confirmation'")
    runs = runs.assign(first=runs.lambda1.str[2], last=runs.lambda1.str[-1])
    (incumbent,) = runs.query("label == 'constant' and last == 50").run_id
    (dropped,) = [
        run.run_id
        for run in runs.query("positions == 11 and first == 0").itertuples()
        if (run.lambda1[10], run.rank[10], run.lambda2[10]) == (50, 8, 0)
    ]
    lead = results.matrices[dropped, "validation"] - results.matrices[incumbent, "validation"]
    assert is_stated(f"{lead[3, :3].mean():.1f}", f"{-lead[11, :11].mean():.1f}")

    published, constant = (
        results.stages[results.stages.run_id == run].reset_index()
        for run in runs.query("last == 5 and whole").sort_values("trial").run_id
    )
    shrunk, free = (stages.update_norm[published.lambda2 > 0] for stages in (published, constant))
    assert len(shrunk) == 10
    assert is_stated(f"{shrunk.max():.1f}", f"{free.min():.1f}")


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
    assert has_row({task: f"{value:.0f}" for task, value in zip(FIVE.tasks, learned, strict=True)})


@pytest.mark.skipif(not BENCHMARK.is_dir(), reason="no copy of the benchmark")
def test_each_task_has_its_majority_rate():
    datasets, small = Datasets(open_source(BENCHMARK)), Settings(**PRESETS["small"].settings)
    rates = {}
    for task in FIVE.tasks:
        labels = Counter(row.label for row in datasets.rows(task, "validation", small))
        rates[task] = f"{100 * max(labels.values()) / labels.total():.0f}"
    assert has_row(rates)
