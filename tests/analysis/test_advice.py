"""What is advised is what validation separates, or else the simplest."""

import pytest

from benchmarks.intervals import LUCKS, false_advice
from olora_ray.analysis.report import sentences
from olora_ray.analysis.report.next_steps import next_steps
from olora_ray.analysis.report.usage import usage
from tests.analysis.stores import OLORA, TASKS, Store, ablation, chapter_of, inert, planted

BOTH = {"splits": ("validation", "test"), **OLORA}
FREE = "no constraint"
TWO = {"weak": {"lambda1": 1.0}, "strong": {"lambda1": 9.0, "lambda2": 0.1}}


def advice_of(store):
    return chapter_of(store).subject.advice


def test_of_the_arms_that_clearly_win_the_simplest_is_advised(tmp_path):
    store = ablation(Store(tmp_path, noise=0.5), range(4), TWO, **BOTH)
    study = chapter_of(store).subject
    advice = study.advice
    assert (advice.arm, advice.rivals(beaten=True)) == ("weak", [FREE])
    assert advice.rivals(beaten=False) == ["strong"]
    assert set(advice.evidence.split) == {"validation"}
    assert advice.evidence.set_index("arm").difference[FREE] == pytest.approx(-7.5, abs=1)
    assert study.featured == ["weak", FREE]
    assert "lambda1=1" in usage(study).commands[0].split()


def test_a_lead_that_may_be_luck_changes_no_advice_and_comes_with_its_command(tmp_path):
    def law(settings, task):
        return 80 + 2 * (settings["lambda1"] == 9), 3

    study = chapter_of(ablation(Store(tmp_path, law, 3), range(6, 9), TWO, **BOTH)).subject
    assert study.advice.evidence.set_index("arm").difference["strong"] > 0
    assert (study.advice.arm, study.advice.rivals(beaten=True)) == (FREE, [])
    first, *_ = next_steps([study])
    assert first.changes_answer and len(first.commands) == 2
    seeds = len(first.commands[0].partition("--seed ")[2].partition(" --")[0].split())
    # Both arms share their first stage, and a stage takes 12 seconds.
    assert first.hours == pytest.approx(seeds * (2 * len(TASKS) - 1) * 12 / 3600)


def test_test_scores_never_choose(tmp_path):
    only_test = ablation(Store(tmp_path / "a", noise=0.3), range(3), TWO, **OLORA)
    assert advice_of(only_test).arm is None

    store = ablation(
        Store(tmp_path / "b", inert, 0.3), range(3), TWO, **OLORA, splits=["validation"]
    )
    expected = advice_of(store).evidence.difference
    store.law = planted  # The same arms again, where test favours the constraint.
    ablation(store, range(3), TWO, **OLORA, trial=1)
    study = chapter_of(store).subject
    assert (study.contrasts.query("metric == 'average_accuracy'").verdict == "higher").all()
    assert study.advice.arm == FREE
    assert list(study.advice.evidence.difference) == list(expected)


def test_one_seed_advises_nothing(tmp_path):
    variants = TWO | {"copy": {"lambda1": [5.0, 0.0, 0.0, 0.0]}}
    assert advice_of(ablation(Store(tmp_path), [1], variants, **BOTH)).arm is None


def test_an_arm_that_failed_on_some_seeds_is_not_advised_and_the_answer_says_so(tmp_path):
    store = ablation(Store(tmp_path, noise=0.3), range(3), {"risky": {"lambda1": 5.0}}, **BOTH)
    assert advice_of(store).arm == "risky"
    failing = {"risky": {"lambda1": 5.0, "stop": 1, "status": "failed", "error": "diverged"}}
    chapter = chapter_of(ablation(store, range(3, 6), failing, **BOTH))
    assert chapter.subject.advice.arm == FREE
    assert all(part in sentences(chapter)[-1] for part in ("risky", "3 of 6"))


def test_a_control_or_a_ceiling_is_no_candidate_and_a_tie_goes_to_the_base(tmp_path):
    def law(settings, task):
        return 80 + 10 * (settings["rank"] == 2), 3

    variants = {
        "random subspace": {"constraint": ["random"] * 4, "learning_rate": 0.002},
        "norm-matched": {"rank": 2, "update_norm": [1.0] * 4},
        "joint": {"rank": 2, "method": "mtl"},
    }
    advice = advice_of(ablation(Store(tmp_path, law, 0.5), range(3), variants, lambda1=5.0, **BOTH))
    assert set(advice.left_out) == {"norm-matched", "joint"}
    assert advice.rivals(beaten=False) == ["random subspace"]


@pytest.mark.parametrize(("processor", "advised"), [("EPYC", "quick"), (None, FREE)])
def test_cost_breaks_a_tie_only_on_one_known_processor(tmp_path, processor, advised):
    variants = {"quick": {"rank": 2, "seconds": 5.0}}
    store = ablation(Store(tmp_path, inert, 1), range(3), variants, processor=processor, **BOTH)
    assert advice_of(store).arm == advised


@pytest.mark.slow
def test_among_equal_arms_one_is_seldom_called_better():
    """With so many seeds on so few rows, seeds alone would call one better in most studies."""
    assert false_advice(LUCKS["mostly rows"], arms=3, seeds=20, rows=50, studies=40) <= 0.1
