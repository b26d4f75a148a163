"""`ablate --only`."""

import pytest

from olora_ray import api

PLAN = {
    "tasks": ["CB", "RTE"],
    "seeds": [1],
    "base": {"lambda1": 1},
    "variants": {
        "weak": {"lambda1": 0.1},
        "kfac": {"constraint": "kfac"},
        "matched": {"lambda1": 0, "update_norm": "base"},
        "same": {"lambda1": 1},
    },
}


def labels(study):
    return sorted(study.results.runs.set_index("run_id").label[study.run_ids])


def test_the_parts_add_up_to_the_whole_plan(lab):
    parts = [lab("ablate", PLAN, only=only) for only in ("KFAC", ["weak", "base"], "matched")]
    assert list(map(labels, parts)) == [["kfac"], ["base", "weak"], ["base", "matched"]]
    whole = lab("ablate", PLAN)
    assert lab.jobs == 0
    assert {part.name for part in parts} == {whole.name}
    assert {run for part in parts for run in part.run_ids} == set(whole.run_ids)


def test_a_variant_that_equals_the_base_is_run_as_the_base(lab):
    assert labels(lab("ablate", PLAN, only="same")) == ["base"]


def test_a_label_that_the_plan_lacks_is_refused(lab):
    with pytest.raises(
        api.InputError, match=r"--only: there is no variant 'kfak'.\nDid you mean kfac"
    ):
        lab("ablate", PLAN, only="kfak")
    assert not lab.results.exists()
