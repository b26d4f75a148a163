import pytest

from olora_ray.runs.shipped import PLANS, names_in

pytestmark = pytest.mark.slow


def test_a_setting_with_no_effect_is_told_from_one_that_has_one(store, tmp_path, no_report):
    # The first alters only the last bits of each weight. With the second, nothing is learned.
    (plan := tmp_path / "plan.yaml").write_text(
        "tasks: [dbpedia, CB]\nvary: {max_grad_norm: 1.0001, learning_rate: 1e-9}"
    )
    output = store(f"ablate {plan} --set train_rows=128", quick=False)
    verdicts = {line.split()[0]: line for line in output.splitlines() if "=" in line.split(" ")[0]}
    assert "too few seeds to say" in verdicts["max_grad_norm=1.0001"]  # They tie.
    assert "lower" in verdicts["learning_rate=1e-09"]


def test_the_norm_matched_control_takes_the_norms_of_its_twin(store, no_report):
    store("ablate controls --tasks dbpedia,agnews --seed 1 2")
    runs = store.table("runs")
    norms = store.table("stages").groupby("run_id").update_norm.apply(list)
    matched = runs.query("label == 'norm-matched'")
    assert sorted(matched.seed) == [1, 2]
    for run in matched.itertuples():
        assert list(run.lambda1) == [0, 0]
        assert norms[run.run_id] == pytest.approx(norms[run.twin_id])


# The two that compare methods are the slowest, and have tests of their own.
@pytest.mark.parametrize("plan", sorted({*names_in(PLANS)} - {"paper-table", "modular"}))
def test_every_shipped_plan_runs_and_each_variant_differs_from_its_base(store, no_report, plan):
    store(f"ablate {plan} --tasks dbpedia,agnews --seed 1")
    runs = store.table("runs")
    assert set(runs.status) == {"complete"}
    assert set(runs.twin_id.dropna()) == set(runs.query("label == 'base'").run_id)
    assert store.table("stages").query("position == 2").checksum.is_unique
