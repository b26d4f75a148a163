import json
import re
import shlex

import pytest

from olora_ray.data.benchmarks.demo_tasks import generate
from olora_ray.data.benchmarks.olora import BENCHMARK
from olora_ray.methods import METHODS
from olora_ray.runs.shipped import SPACES, names_in

TUNE = "tune --tasks dbpedia,agnews,yahoo"


def winners(store):
    (study,) = store.path.glob("studies/tune-*/study.json")
    return json.loads(study.read_text())["winners"]


def test_a_search_confirms_its_winner_and_saves_a_schedule_that_train_replays(store):
    output = store(TUNE, "--trials", 5, "--confirm", 2)
    runs = store.table("runs")
    stages, scores = (store.table(name).merge(runs, on="run_id") for name in ("stages", "scores"))
    assert runs.query("trial == 1").label.tolist() == ["published"]
    assert set(scores[scores.role.isin(["trial", "baseline"])].split) == {"validation"}
    assert set(runs.query("label == 'candidate'").status) == {"pruned"}

    trained = stages[~stages.reused]
    assert sorted(trained.stage_id) == sorted(path.name for path in store.path.glob("stages/*"))
    assert 3 * 3 < (trained.role == "trial").sum() <= 5 * 3

    confirmed = scores.query("split == 'test'")
    assert set(confirmed.label) == {"winner", "best constant", "published", "unconstrained"}
    assert set(confirmed.seed) == {1001, 1002}
    assert "winner minus this" in output
    assert "generated data" in output
    assert "<h1" in next(store.path.glob("studies/*/report.html")).read_text()

    (winner,) = winners(store).values()
    assert runs.set_index("run_id").status[winner] == "complete"
    store(" ".join(shlex.split(re.search("Replay it: olora-ray (.*)", output)[1])))
    replayed = store.table("stages").merge(store.table("runs").query("role == 'train'").run_id)
    assert replayed.stage_id.tolist() == stages[stages.run_id == winner].stage_id.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["stagewise", "joint"])
def test_a_second_call_trains_nothing_and_a_larger_budget_only_new_trials(
    store, no_report, strategy
):
    command = f"{TUNE} --strategy {strategy} --confirm 0"
    store(command, "--trials", 3)
    before, best = store.written(), winners(store)
    assert "trained or scored: 0." in store(command, "--trials", 3)
    assert "Stages to train: 0." in store(command, "--trials", 3, "--dry-run")
    assert (store.written(), winners(store)) == (before, best)

    store(command, "--trials", 6)
    assert before.items() < store.written().items()
    stages = store.table("stages").merge(store.table("runs").query("trial > 0"), on="run_id")
    assert stages.query("position == 3").stage_id.is_unique


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["stagewise", "joint", "relax"])
def test_an_interrupted_search_ends_as_an_unbroken_one(
    store, no_report, strategy, tmp_path, monkeypatch
):
    from olora_ray.execution.runner import Runner

    command = f"{TUNE} --strategy {strategy} --confirm 0 --trials 4 --set dropout=0.1"
    store(command)
    unbroken = winners(store), sorted(store.table("stages").checksum)
    store.path, record = tmp_path / "broken", Runner.record

    def interrupted(self, *arguments, **options):
        if len(self.recorder.progress.worked) > 4:
            self._deadline = 0  # As if --max-hours had run out.
        record(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "record", interrupted)
        # The groups are shared with the next test, and idle soon enough.
        patch.setattr("olora_ray.execution.ray.backend.RayBackend.release", lambda self: None)
        output = store(command, "--max-hours", 5)
    assert "Stopped at --max-hours 5" in output
    assert ("Best schedule for" in output) == (strategy != "relax")
    assert len(store.table("stages")) < len(unbroken[1])
    store(command)
    assert (winners(store), sorted(store.table("stages").checksum)) == unbroken


@pytest.mark.slow
def test_a_search_finishes_with_its_test_files_removed(store, no_report, tmp_path):
    for name in ("CB", "yelp"):
        options, train, _ = generate(name)
        (folder := tmp_path / "data" / BENCHMARK[name].family / name).mkdir(parents=True)
        rows = [{"sentence": text, "label": label} for text, label in train]
        (folder / "train.json").write_text(json.dumps(rows))
        (folder / "labels.json").write_text(json.dumps(options))
    command = f"tune --tasks CB,yelp --trials 2 --data {tmp_path / 'data'}"
    assert "CB has no test rows" in store(command, "--confirm", 1, status=2)
    output = store(command)
    assert "will not be confirmed" in output
    assert "Best schedule for" in output
    assert set(store.table("runs").data_source) == {"folder:data"}


@pytest.mark.slow
def test_each_winner_is_replayed_on_the_other_orders(store, no_report):
    output = store("tune --order 1 3 --trials 2 --confirm 0 --strategy joint")
    runs = store.table("runs").set_index("run_id")
    home = runs.loc[winners(store)["1"]]
    (away,) = runs.query("label == 'winner of order 1'").itertuples()
    assert away.task_order == "3"
    assert dict(zip(away.tasks, away.lambda1, strict=True)) == dict(
        zip(home.tasks, home.lambda1, strict=True)
    )
    assert "Transfer, as average accuracy on validation" in output


@pytest.mark.slow
def test_one_schedule_for_several_orders_on_two_objectives(store, no_report):
    output = store(
        "tune --order 1 3 --shared --match position --objective pareto --trials 2 --confirm 0"
    )
    runs = store.table("runs").set_index("run_id")
    one, three = (runs.loc[winners(store)[order]] for order in "13")
    assert (one.trial, list(one.lambda1)) == (three.trial, list(three.lambda1))
    assert "Pareto front of orders 1, 3" in output


@pytest.mark.slow
def test_a_search_in_which_every_run_fails_exits_with_1(store, no_report):
    output = store(TUNE, "--trials", 2, "--set", "learning_rate=1e30", status=1)
    assert "every trial failed, so there is no winner. The first: diverged" in output
    assert set(store.table("runs").status) == {"failed"}
    assert winners(store) == {}


@pytest.mark.slow
@pytest.mark.parametrize("space", names_in(SPACES))
def test_every_shipped_space_is_searched(store, no_report, space):
    choice = "--method" if space in METHODS else "--space"  # A method's own is its default.
    store(TUNE, choice, space, "--strategy", "joint", "--trials", 2, "--confirm", 0)
    trials = 2 if space == "plasticity" else 3  # Its proposal has epochs for two.
    assert store.table("runs").status.tolist() == ["complete"] * trials
    assert store.table("stages").query("position == 3").checksum.is_unique
