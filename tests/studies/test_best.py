"""What `best` means, and what a study says when it has nothing to show."""

import pytest

from olora_ray import api
from olora_ray.studies.lookup import find_run

pytestmark = pytest.mark.slow

TWO = {"tasks": "MNLI,CB", "settings": {"validation_rows": 40}}
WILD = {"learning_rate": 1e30, "batch_size": 4}


def best(lab, study=None):
    return find_run(str(lab.results), "best", study).id


def on_validation(lab, study):
    return lab.load(study).metrics.query("split == 'validation'").set_index("seed")


def test_best_is_the_best_run_of_all_calls_even_of_an_interrupted_one(lab):
    lab("train", **TWO, seed=[41, 42, 43, 44], study="all")
    worst, *middle, top = on_validation(lab, "all").average_accuracy.sort_values().index
    assert on_validation(lab, "all").average_accuracy.nlargest(2).nunique() == 2
    for seeds in ([worst, top], middle, [worst]):
        study = lab("train", **TWO, seed=seeds, study="s")
        assert best(lab) == on_validation(lab, "s").run_id[top]
    assert list(lab.record(study)["winners"].values()) == [best(lab)]

    lab("train", **TWO, seed=worst, study="cut")
    lab.stop_with = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        lab("train", **TWO, seed=[top, 45], study="cut", stop_after=0)
    assert best(lab) == on_validation(lab, "cut").run_id[top]


def test_a_run_on_an_earlier_model_does_not_compete(lab, tmp_path):
    runs = {}
    for version, seed in ((0, 1), (1, 2), (0, 1)):
        folder = lab.write_model(tmp_path / "final", version)
        (runs[version],) = lab("train", tasks="CB", model=folder, seed=seed).run_ids
        assert best(lab) == runs[version]


def test_best_is_of_the_latest_study_or_is_refused(lab, ask, tmp_path):
    first = lab("tune", tasks="CB,RTE", trials=1, study="first")
    (second,) = lab("train", tasks="CB", study="second").run_ids
    lab("ablate", {"vary": {"rank": [2]}}, tasks="CB", seed=1)
    assert best(lab) == second

    lab("tune", tasks="CB,RTE", trials=6, study="first", stop_after=0)
    said = ask("export", "best", "--to", str(tmp_path / "adapter"))
    assert f"run {first.best.run_id} of study first" in said

    lab("train", tasks="COPA,CB", study="stopped", stop_after=1)
    with pytest.raises(api.InputError, match="study stopped has no winner"):
        best(lab)
    with pytest.raises(api.StudyError):
        lab("train", tasks="CB", study="wild", settings=WILD)
    with pytest.raises(api.InputError, match="study wild has no winner"):
        best(lab)
    assert best(lab, "second") == second


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        ("train", {"settings": WILD}),
        ("ablate", {"plan": {"vary": {"rank": [2]}}, "seed": 1, "settings": WILD}),
        ("tune", {"settings": WILD, "confirm": 1}),
        ("tune", {"settings": WILD, "method": "voyager"}),
        *(
            ("tune", {"space": {"learning_rate": {"log": [1e30, 1e31]}}, "strategy": name})
            for name in ("stagewise", "joint")
        ),
        ("tune", {"space": {"lambda1": {"log": [1e39, 1e40]}}, "confirm": 1}),
    ],
    ids=str,
)
def test_a_study_whose_every_trial_diverges_has_failed(lab, ask, command, keywords):
    with pytest.raises(api.StudyError, match="diverged"):
        lab(command, tasks="MNLI,CB", **{"settings": {"batch_size": 4}} | keywords)
    (study,) = ask("list", "--json")["studies"]
    assert (study["state"], study["winners"]) == ("failed", {})
    assert "diverged" in study["error"]
    said = " ".join(ask("show", study["study"], "--json")["sentences"])
    assert "winner" not in said and "best so far" not in said
    assert lab.clean() == 0


def test_runs_that_clean_keeps_get_back_the_weights_that_it_took_from_an_ablation(lab):
    lab("ablate", {"vary": {"lambda1": [5, 50]}}, tasks="CB,RTE", seed=[1, 1001])
    assert lab.clean() == 0
    runs = lab("tune", tasks="CB,RTE", space="rank", trials=1, confirm=1).results.runs
    for run_id in runs.run_id[runs.role != "trial"]:
        assert find_run(str(lab.results), run_id).weights()
