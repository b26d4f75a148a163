"""What the findings say of T5-large is what its tables hold."""

import pandas as pd
import pytest

from olora_ray import analysis
from olora_ray.data.orders import Order
from olora_ray.runs.schedules import ScheduleFile
from tests.findings.pages import ROOT, table_rows

RESULTS = analysis.load(ROOT / "findings/large-weights")
STUDY = analysis.load(ROOT / "findings/large")
ALL_RUNS = STUDY.metrics.query("split == 'test'").set_index("label")
NAMES = {"kfac": "`kfac`", "unconstrained": "no constraint", "base": "O-LoRA"}


def test_every_run_that_chooses_a_weight_has_its_row():
    page = (ROOT / "docs/results/large.md").read_text()
    printed = {row.pop("variant"): row for row in table_rows(page) if "variant" in row}
    expected = {}
    for run in RESULTS.runs.itertuples():
        matrix = RESULTS.matrices[run.run_id, "validation"][1:]
        pairs = map("{:.0f}, {:.0f}".format, matrix.diagonal(), matrix[-1])
        expected[run.label] = dict(zip(run.tasks, pairs, strict=True))
    assert printed == expected


def test_each_rows_score_is_kept_without_its_text():
    scores = RESULTS.scores.query("split == 'validation'")
    answers = RESULTS.details("answers", scores)
    means = 100 * answers.groupby(["stage_id", "eval_id"]).score.mean()
    assert means[list(zip(scores.stage_id, scores.eval_id, strict=True))].tolist() == pytest.approx(
        scores.accuracy.tolist()
    )
    assert answers.prediction.isna().all()


def read(page):
    return (ROOT / page).read_text().replace("−", "-")


def test_each_run_of_the_study_has_its_row():
    rows = [row for row in table_rows(read("docs/results/findings.md")) if "T5-large" in row]
    printed = {(row["T5-large"].partition(" (")[0], row["order"]): row for row in rows}
    for label, run in ALL_RUNS.iterrows():
        figures = run.average_accuracy, run.learning_accuracy, run.backward_transfer
        row = printed[NAMES[label], run.task_order]
        assert [row["average"], row["learning"], row["backward transfer"]] == [
            f"{figure:.1f}" for figure in figures
        ]


def lead(first, second, order):
    """Write a difference in average accuracy, with the 95% interval of the test rows' luck."""
    runs = ALL_RUNS[ALL_RUNS.task_order == order]

    def final_rows(label):
        cells = STUDY.scores.query("split == 'test' and position == 15")
        answers = STUDY.details("answers", cells[cells.run_id == runs.run_id[label]])
        return 100 * answers.set_index(["eval_task", "example_id"]).score

    tasks = (final_rows(first) - final_rows(second)).groupby("eval_task")
    mean, half = tasks.mean().mean(), 1.96 * (tasks.sem() ** 2).sum() ** 0.5 / tasks.ngroups
    assert mean == pytest.approx(runs.average_accuracy[first] - runs.average_accuracy[second])
    return f"{mean:+.1f} ({mean - half:+.1f} to {mean + half:+.1f})"


@pytest.mark.parametrize(("page", "pairs"), [("README.md", 2), ("docs/results/findings.md", 3)])
def test_the_headline_is_that_of_the_rows_scores(page, pairs):
    text, title = read(page), "lead in average accuracy"
    labels = {name: label for label, name in NAMES.items()}
    printed = {row.pop(title): row for row in table_rows(text) if title in row}
    assert len(printed) == pairs
    for name, row in printed.items():
        pair = [labels[one] for one in name.split(" minus ")]
        assert row == {f"order {n}": lead(*pair, n) for n in "456"}
    for rival in ("no constraint", "O-LoRA"):
        cells = printed[f"`kfac` minus {rival}"].values()
        leads = [float(cell.split()[0]) for cell in cells]
        assert f"{min(leads)} to {max(leads)}" in " ".join(text.split())


def test_the_readme_sets_the_authors_order_beside_their_logs():
    average = ALL_RUNS.query("task_order == '6'").average_accuracy["kfac"]
    assert f"On order 6, `kfac` averaged {average:.1f}." in read("README.md")


def test_the_shipped_schedule_is_what_the_study_ran():
    run = ALL_RUNS.query("task_order == '5'").loc["kfac"]
    values = dict(ScheduleFile.read("t5-large-kfac").for_order(Order.of(list(run.tasks))))
    assert values.pop("statistics_damping") == run.statistics_damping
    assert values == {
        name: tuple(run[name]) for name in ("constraint", "lambda1", "lambda2", "rank")
    }


def test_the_account_of_mnli_is_that_of_the_benchmarks_output():
    stages = pd.read_csv(ROOT / "findings/large-mnli.csv")
    page = read("docs/results/large.md")
    printed = {row.pop("after"): list(row.values()) for row in table_rows(page) if "after" in row}
    forms = {"accuracy": "{:.0f}", "moved": "{:.2f}", "kfac_term": "{:.4f}"}
    for name, form in forms.items():
        cells = [form.format(value).replace("nan", "") for value in stages[name]]
        assert printed.pop(name.replace("kfac_", "`kfac` ")) == cells
    assert printed == {}
    factors = (stages.moved / stages.kfac_term).dropna()
    low, high = (f"{float(f'{factor:.1g}'):,.0f}" for factor in (factors.min(), factors.max()))
    assert f"about {low} to {high}" in page


def test_the_account_of_more_damping_is_that_of_its_run():
    study = analysis.load(ROOT / "findings/large-damping")
    matrix = study.matrices[study.runs.run_id.item(), "validation"][1:]
    page = read("docs/results/large.md")
    assert f"from {matrix[0, 0]:.1f} to {matrix[-1, 0]:.1f}" in page
    assert f"WiC stayed at {matrix[1, 1]:.1f}" in page
