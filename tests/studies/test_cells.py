"""What `--cells` scores, with a real worker."""

import pytest

from olora_ray import analysis, api

SEARCH = {"tasks": "dbpedia,agnews,yahoo,amazon", "trials": 4, "space": "default"}


def test_least_skips_only_the_cells_that_the_forgetting_of_constants_needs(lab):
    results = lab.load(lab("tune", **SEARCH).name)
    assert results.metrics.query("status == 'complete'").forgetting.notna().all()
    assert "siblings" in set(analysis.paired_effects(results).source)

    least = lab.load(lab("tune", **SEARCH, cells="least").name)
    constants = least.metrics[least.metrics.label == "constant"]
    assert constants.forgetting.isna().all()
    assert constants.backward_transfer.notna().all()
    siblings = least.outcomes[least.outcomes.label == "candidate"]
    assert len(siblings)
    assert (siblings.scored == siblings.old_tasks).groupby(siblings.run_id).last().all()


def test_another_strategy_refuses_the_flag(lab):
    with pytest.raises(
        api.InputError, match="--cells works with --strategy stagewise, not with joint"
    ):
        lab("tune", **SEARCH, strategy="joint", cells="least")
