"""What the manual says of the search over recipes, and what ships from it, is in its tables."""

import pytest

from olora_ray import analysis
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.runs.schedules import ScheduleFile
from olora_ray.studies.ablate.plan import Plan
from tests.findings.pages import ROOT, interval, table_rows

FOLDER = ROOT / "findings/plasticity"
PAGE = (ROOT / "docs/results/search.md").read_text()
PROSE = " ".join(PAGE.split())
ROWS = list(table_rows(PAGE.partition("## The training recipe")[2]))


@pytest.fixture(scope="module")
def search():
    return analysis.load(FOLDER, "recipes")


def test_the_search_read_no_test_row(search):
    assert set(search.scores.split) == {"validation"}
    assert f"trained {search.stages.stage_id.nunique()} stages" in PROSE


def test_each_constant_of_the_first_order_has_its_figures(search):
    runs = search.metrics.query("label == 'constant' and task_order == '4'").sort_values("trial")
    race = "won the race with {:.1f}, against {:.1f} for `nullspace` and {:.1f} for O-LoRA"
    assert race.format(*runs.average_accuracy) in PROSE
    expected = [
        {
            "λ1": f"{run.lambda1[-1]:g}",
            "rate": f"{run.learning_rate[-1]:g}, {run.lr_schedule[-1]}",
            "epochs": str(run.epochs[-1]),
            "average": f"{run.average_accuracy:.1f}",
            "learning": f"{run.learning_accuracy:.1f}",
        }
        for run in runs[runs.constraint.str[-1] == "kfac"].itertuples()
    ]
    assert [row for row in ROWS if "λ1" in row] == expected


def test_each_order_has_its_winner_beside_the_published_schedule(search):
    for name, query in (("winner", "won"), ("published", "label == 'published'")):
        runs = search.metrics.query(query).itertuples()
        cells = {f"order {run.task_order}": f"{run.average_accuracy:.1f}" for run in runs}
        assert {"schedule": name, **cells} in ROWS


def test_the_swing_is_that_of_the_run_that_won_the_race(search):
    short = analysis.load(FOLDER, "swing")
    whole = search.runs.query("task_order == '4' and trial == 2").run_id.item()
    assert set(short.stages.stage_id) < set(search.stages[search.stages.run_id == whole].stage_id)
    sixth = short.matrices[short.runs.run_id.item(), "validation"][6]
    matrix = search.matrices[whole, "validation"]
    assert f"to {matrix[1, 0]:.0f} and {matrix[2, 1]:.0f} on validation" in PROSE
    later = "stood at {:.0f} and {:.0f}, and at the end at {:.0f} and {:.0f}"
    assert later.format(*sixth[:2], *matrix[-1, :2]) in PROSE


def test_the_shipped_schedule_is_the_winner_of_every_order(search):
    winners = search.runs.query("won")
    assert sorted(winners.task_order) == ["4", "5", "6"]
    for winner in winners.itertuples():
        order = Order.of(ORDERS[int(winner.task_order)])
        values = ScheduleFile.read("t5-small-plasticity").for_order(order)
        assert values == {name: tuple(getattr(winner, name)) for name in values}


def test_the_plan_that_confirms_the_winner_has_its_values():
    plan = Plan.read(str(ROOT / "findings/plans/plasticity.yaml"), "small")
    (winner,) = [variant.changes for variant in plan.variants if variant.label == "winner"]
    shipped = ScheduleFile.read("t5-small-plasticity").for_order(Order.of(ORDERS[4]))
    assert winner.keys() == shipped.keys() - {"constraint", "lambda2", "rank"}
    assert winner == {name: shipped[name][-1] for name in winner}


def test_the_winners_lead_on_test_is_that_of_its_confirmation():
    results = analysis.load(FOLDER, "confirmation")
    page = (ROOT / "docs/results/findings.md").read_text().replace("−", "-")
    rows = list(table_rows(page))
    runs = results.metrics.query("split == 'test'")
    for label, name in (("winner", "searched recipe"), ("base", "`kfac`'s default")):
        means = runs[runs.label == label].groupby("task_order").average_accuracy.mean()
        cells = {f"order {order}": f"{mean:.1f}" for order, mean in means.items()}
        assert {"average": name, **cells, "all": f"{means.mean():.1f}"} in rows
    leads = analysis.compare(results, "confirmation/winner", "confirmation/base")
    leads = leads.set_index("metric")
    for metric in ("average_accuracy", "learning_accuracy", "backward_transfer"):
        assert interval(leads.loc[metric]) in " ".join(page.split())
