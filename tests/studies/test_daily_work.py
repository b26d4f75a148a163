"""`list`, `show` and `remove`, more seeds for a study, and the time left."""

import logging
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from olora_ray.__main__ import main
from olora_ray.execution import progress, status
from olora_ray.store.files import Files
from olora_ray.utils.errors import InputError

PLAN = {"variants": {"small": {"rank": 2}}}


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def test_list_gives_state_progress_and_cost(lab, ask):
    done = lab("train", tasks="CB,RTE", study="done")
    lab("train", tasks="CB,RTE", study="twin")
    lab("train", tasks="COPA,RTE,CB", study="cut", stop_after=2)
    found = ask("list", "--json")
    studies = {entry["study"]: entry for entry in found["studies"]}
    assert [studies[name]["state"] for name in ("done", "cut")] == ["ended", "stopped"]
    assert (studies["cut"]["stages_done"], studies["cut"]["stages"]) == (2, 3)
    seconds = done.results.stages[["train_seconds", "eval_seconds"]].sum(axis=None)
    assert studies["done"]["worker_seconds"] == pytest.approx(seconds)
    assert studies["twin"]["worker_seconds"] == 0
    assert done.run_ids[0] in ask("list", "done")
    assert "2/3 stages" in ask("list")
    assert "Did you mean done?" in ask("list", "dome", status=2)


def test_a_study_is_seen_while_it_runs_and_is_not_removed_then(lab, ask, monkeypatch):
    seen, advance = [], progress.Progress.saw

    def look(self, stage_id, cost):
        advance(self, stage_id, cost)
        if len(self.worked) == 2:
            handlers = logging.getLogger("olora_ray").handlers
            (reporter,) = (one for one in handlers if isinstance(one, status._Reporter))
            reporter.write("running", None)
            seen.extend([ask("list", "--json"), ask("remove", "live", "--yes", status=2)])
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "saw", look)
    with pytest.raises(KeyboardInterrupt):
        lab("train", tasks="CB,RTE,COPA", study="live")
    ((study,), (run,)), refusal = (seen[0]["studies"], seen[0]["runs"]), seen[1]
    assert (study["state"], study["stages_done"], study["seconds_left"] > 0) == ("running", 2, True)
    assert (run["state"], run["positions"], run["tasks"]) == ("running", 1, 3)
    assert "these studies are running" in refusal
    assert ask("list", "--json")["studies"][0]["state"] == "interrupted"

    files, name = Files(lab.results), "studies/live/status.json"
    long_ago = (datetime.now(UTC) - timedelta(minutes=5)).isoformat()  # Its driver was killed.
    files.write_json(name, files.read_json(name) | {"state": "running", "at": long_ago})
    assert ask("list", "--json")["studies"][0]["state"] == "interrupted"


@pytest.mark.parametrize(
    "keywords",
    [
        {"settings": {"lambda1": [0, 3], "rank": [2, 4], "test_rows": None}},
        {"settings": {"constraint": "kfac", "alpha": 5, "target_modules": ["v"]}},
        {"method": "ewc", "settings": {"trainable": "lora", "prelude": "COPA"}},
        {"method": "l2p", "settings": {"pool_size": 5}},
        {"settings": {"max_steps": [2, None], "warmup": 0.5, "target_modules": "all-linear"}},
        {"method": "lfpt5", "settings": {"optimizer": "adamw", "prompt_length": 4}},
    ],
    ids=str,
)
def test_show_gives_the_command_that_replays_a_run(lab, ask, keywords):
    study = lab("train", tasks="CB,RTE", seed=4, **keywords)
    shown = ask("show", study.run_ids[0][:6], "--json")
    assert shown["metrics"][0]["average_accuracy"] == study.results.metrics.average_accuracy[0]
    assert shown["replay"] in ask("show", study.run_ids[0])
    lab.jobs = 0
    assert main(shlex.split(shown["replay"])[1:]) == 0
    assert lab.jobs == 0


def test_show_gives_a_failures_cause_and_log(lab, ask):
    plan = {"variants": {"wild": {"learning_rate": 1e30}}}
    study = lab("ablate", plan, tasks="CB,RTE", seed=1, settings={"batch_size": 2})
    (failed,) = study.results.runs.query("status == 'failed'").run_id
    printed = ask("show", failed)
    assert "Cause: diverged on CB at step" in printed
    assert "cross_entropy" in printed and " inf " in printed
    assert "wild: failed: diverged" in ask("show", study.name, "--json")["log"]
    assert "Resume or extend it: olora-ray ablate" in ask("show", study.name)


def test_remove_takes_what_only_the_study_needs(lab, ask):
    kept = lab("train", tasks="CB,RTE", study="kept")
    before = files_in(lab.results)
    lab("ablate", PLAN, tasks="CB,RTE", seed=1, study="gone")
    full = files_in(lab.results)
    assert "nothing was deleted" in ask("remove", "gone", status=2)
    assert not ask("remove", "gone", "--dry-run", "--json")["removed"]
    assert "has no study '..'" in ask("remove", "..", "--yes", status=2)
    assert files_in(lab.results) == full
    removed = ask("remove", "gone", "--yes", "--json")
    assert (removed["runs"], removed["stages"], removed["shared_stages"]) == (2, 2, 2)
    assert files_in(lab.results) == before
    assert lab.export(kept.run_ids[0]).is_dir()


def test_more_seeds_for_an_ablation_give_the_result_over_all(lab):
    lab("ablate", PLAN, tasks="CB,RTE", seed=[1, 2])
    extended = lab("ablate", PLAN, tasks="CB,RTE", seed=4)
    assert extended.summary == lab("ablate", PLAN, tasks="CB,RTE", seed=[1, 2, 4]).summary
    assert "over 3 seeds on test" in " ".join(extended.summary.split())


def test_confirm_auto_stops_on_width_or_at_the_cap(lab):
    def seeds(**keywords):
        study = lab("tune", tasks="CB,RTE", trials=1, confirm="auto", **keywords)
        runs = study.results.runs
        assert study.results.adaptive == {study.name}
        return runs[runs.run_id.isin(study.run_ids) & (runs.label == "winner")].seed.nunique()

    assert seeds(margin=0.001, max_seeds=5) == 5
    assert seeds(margin=100, max_seeds=9) == 3
    with pytest.raises(InputError, match="no effect without --confirm auto"):
        lab("tune", tasks="CB,RTE", max_seeds=5)


def test_the_time_left_goes_by_tokens(monkeypatch):
    clock = iter([100, 110])
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    meter = progress.Progress()
    meter.expect({"a": (10, 5), "b": (10, 5), "long": (1000, 5)}, more=2, typical=(10, 0))
    for stage in "ab":  # Two groups do 20 seconds of work in 10.
        meter.saw(stage, ((10, 5), (15, 5)))
    assert (meter.done, meter.total) == (2, 5)
    assert meter.seconds_left() == pytest.approx((1020 * 1.5 + 5) / 2)
