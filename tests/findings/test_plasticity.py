"""What the manual says of the search over recipes, and what ships from it, is in its tables."""

import pytest

from olora_ray import analysis
from olora_ray.analysis.report.naming import arm_names
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.runs.schedules import ScheduleFile
from olora_ray.studies.ablate.plan import Plan
from tests.findings.pages import ROOT, interval, table_rows

FOLDER = ROOT / "findings/plasticity"
PAGE = (ROOT / "docs/results/search.md").read_text()
PROSE = " ".join(PAGE.split())
ROWS = list(table_rows(PAGE.partition("## The training recipe")[2]))
FINDINGS = (ROOT / "docs/results/findings.md").read_text().replace("−", "-")


@pytest.fixture(scope="module")
def search():
    return analysis.load(FOLDER, "recipes")


def stages_and_hours(stages):
    once = stages.drop_duplicates("stage_id")
    return len(once), (once.train_seconds.sum() + once.eval_seconds.sum()) / 3600


def test_the_search_read_no_test_row(search):
    chose = search.scores.run_id.isin(search.runs.run_id[search.runs.searched])
    assert set(search.scores.split[chose]) == {"validation"}


def test_the_search_and_its_confirmation_have_their_costs(search):
    trials = search.runs.run_id[search.runs.role != "confirmation"]
    own = stages_and_hours(search.stages[search.stages.run_id.isin(trials)])
    assert "trained {} stages through DeepSpeed, in {:.1f} core-hours".format(*own) in PROSE
    assert "{} stages and {:.1f} core-hours".format(*stages_and_hours(search.stages)) in PROSE


def test_each_constant_of_the_first_order_has_its_figures(search):
    runs = search.metrics.query("label == 'constant' and task_order == '4'").sort_values("trial")
    race = "won the race with {:.1f}, against {:.1f} for `nullspace` and {:.1f} for O-LoRA"
    assert race.format(*runs.average_accuracy) in PROSE
    expected = [
        {
            "λ1": f"{run.lambda1[-1]:g}",
            "rate": f"{run.learning_rate[-1]:g}, {run.lr_schedule[-1]}",
            "epochs": str(run.epochs[-1]),
            "layers": ", ".join(run.target_modules),
            "average": f"{run.average_accuracy:.1f}",
            "learning": f"{run.learning_accuracy:.1f}",
        }
        for run in runs[runs.constraint.str[-1] == "kfac"].itertuples()
    ]
    assert [row for row in ROWS if "λ1" in row] == expected


def test_each_order_has_its_winner_beside_the_published_schedule(search):
    for name, query in (("winner", "won"), ("published", "role == 'baseline'")):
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


def means_on_test(results, label):
    runs = results.metrics.query("split == 'test'")
    return runs[runs.label == label].groupby("task_order").average_accuracy.mean()


def leads(results, study, label):
    return analysis.compare(results, f"{study}/winner", f"{study}/{label}").set_index("metric")


@pytest.mark.parametrize(
    ("name", "study", "label"),
    [
        ("winner", "recipes", "winner"),
        ("best constant", "recipes", "best constant"),
        ("`kfac`'s default", "confirmation", "base"),
        ("no constraint", "recipes", "unconstrained"),
        ("best O-LoRA constant (λ1 = 50)", "recipes", "best O-LoRA constant"),
        ("published", "recipes", "published"),
    ],
)
def test_each_rival_has_its_test_accuracy_and_the_winners_lead(name, study, label):
    results = analysis.load(FOLDER, study)
    means = means_on_test(results, label)
    row = {"schedule": name, **{f"order {order}": f"{mean:.1f}" for order, mean in means.items()}}
    row |= {"all": f"{means.mean():.1f}", "winner's lead": ""}
    if label != "winner":
        row["winner's lead"] = interval(leads(results, study, label).loc["average_accuracy"])
    assert row in list(table_rows(FINDINGS))


def test_the_lead_over_kfacs_default_is_that_of_the_searchs_own_winner(search):
    plan = analysis.load(FOLDER, "confirmation")
    winners = plan.stages.run_id.isin(plan.runs.run_id[plan.runs.label == "winner"])
    assert set(plan.stages.stage_id[winners]) < set(search.stages.stage_id)
    for _, lead in leads(plan, "confirmation", "base").iterrows():
        assert interval(lead) in " ".join(FINDINGS.split())


@pytest.mark.parametrize("found_on", "456")
def test_the_transfer_table_has_each_winner_on_every_order(search, found_on):
    means = means_on_test(search, "winner").to_dict()
    elsewhere = means_on_test(search, f"winner of order {found_on}").to_dict()
    assert len(elsewhere) == 2
    cells = {f"on order {order}": f"{mean:.1f}" for order, mean in (means | elsewhere).items()}
    assert {"found on": f"order {found_on}", **cells} in list(table_rows(FINDINGS))


def test_layers_are_named_only_where_they_are_not_the_default(search):
    names = arm_names(search).arm
    wider = search.runs.target_modules.str[0] == "all-linear"
    assert list(names.index[names.str.contains("target modules")]) == [*search.runs.run_id[wider]]
