"""What `--cells` scores, with a real worker."""

import pytest

from olora_ray import analysis, api
from olora_ray.analysis.report import render
from olora_ray.store.files import Files
from olora_ray.store.studies import write_study

SEARCH = {"tasks": "dbpedia,agnews,yahoo,amazon", "trials": 4, "space": "rank"}


def stopped(results):
    stages = results.outcomes
    return stages[(stages.label == "candidate") & (stages.scored < stages.old_tasks)]


def test_a_search_stops_siblings_unless_it_is_told_not_to_or_began_without_rounds(lab):
    results = lab.load((study := lab("tune", **SEARCH)).name)
    assert len(stopped(results))
    assert not results.stages.reused[results.stages.stage_id.isin(stopped(results).stage_id)].any()
    assert results.metrics.query("status == 'complete'").forgetting.notna().all()
    assert "siblings" in set(analysis.paired_effects(results).source)
    assert "pruned" in render(results)
    assert stopped(lab.load(lab("tune", **SEARCH, cells="all").name)).empty
    assert (lab("tune", **SEARCH, cells="rounds").name, lab.jobs) == (study.name, 0)

    least = lab.load(lab("tune", **SEARCH, cells="least").name).metrics
    constants = least[least.label == "constant"]
    assert constants.forgetting.isna().all()
    assert constants.backward_transfer.notna().all()

    write_study(Files(lab.results), "older", {"study": "older", "winners": {}})
    for _ in range(2):
        assert stopped(lab.load(lab("tune", **SEARCH, study="older").name)).empty


def test_another_strategy_refuses_the_flag(lab):
    with pytest.raises(
        api.InputError, match="--cells works with --strategy stagewise, not with joint"
    ):
        lab("tune", **SEARCH, strategy="joint", cells="least")
