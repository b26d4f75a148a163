"""The real strategy, on a stream whose scores a test dictates."""

from concurrent.futures import Future
from itertools import permutations

import numpy as np

from benchmarks.simulation import Simulation, Stream
from olora_ray.data.orders import Order
from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.runs.run import RunResult
from olora_ray.search.strategies.curriculum import Curriculum
from olora_ray.store.stages import Record, StageResult
from olora_ray.studies.tune.order_search import shuffled

STREAM = Stream(0, 4)
A, B, C, D = STREAM.order.tasks


class Dictated(Simulation):
    def __init__(self, loss, accuracy):
        """`loss(task, learned)`; `accuracy(task, learned before, settings)` is None to fail."""
        super().__init__(STREAM)
        self.loss, self.accuracy = loss, accuracy

    def submit(self, runs, pruner=None):
        [run] = runs
        tasks, results, error = run.order.tasks, [], None
        scores = {
            t: self.accuracy(t, tasks[:n], run.settings.at(n + 1)) for n, t in enumerate(tasks)
        }
        for position in range(len(tasks[: run.until]) + 1):
            if position and scores[tasks[position - 1]] is None:
                error = "diverged"
                break
            rows = np.arange(100)
            answers = {
                Evaluation(task, "validation", ""): Answers(
                    rows,
                    rows < (scores[task] or 0),
                    np.full(100, self.loss(task, tasks[:position])),
                )
                for task in (tasks[: position + 1] if position else tasks)
            }
            results.append(StageResult(Record(), answers))
        (future := Future()).set_result([RunResult(run, repr(run), tuple(results), error)])
        return future


def followed(loss=lambda *_: 1.0, accuracy=lambda *_: 90, novelty=lambda *_: 0.0, trials=6):
    needed = dict.fromkeys(STREAM.order.tasks, 50)
    curriculum = Curriculum(STREAM.problem(trials), Dictated(loss, accuracy), novelty, needed)
    curriculum.follow()
    return curriculum


def order_of(curriculum):
    return curriculum.problem.winner[0].run.order.tasks


def results_of(curriculum, task):
    return [(a.position, a.result) for a in curriculum.attempts if a.task == task]


def test_it_starts_with_the_easiest_task_and_then_follows_measured_progress():
    def prepared_by(helps):
        def loss(task, learned):
            start = 1.0 if task == C else 2.0
            return start / 2 if learned and helps.get(learned[-1]) == task else start

        return loss

    assert order_of(followed(prepared_by({C: D, D: B}))) == (C, D, B, A)
    assert order_of(followed(prepared_by({C: B, B: D}))) == (C, B, D, A)


def test_of_tasks_with_equal_progress_it_takes_the_most_novel():
    curriculum = followed(novelty=lambda task, learned: 0.3 * (task == D and bool(learned)))
    assert order_of(curriculum) == (A, D, B, C)


def test_a_failed_task_is_retried_with_other_settings_which_it_then_keeps():
    usual = STREAM.problem(2).space.base.at(2)
    curriculum = followed(accuracy=lambda task, _, own: 20 if task == B and own == usual else 90)
    assert results_of(curriculum, B) == [(2, "failed"), (2, "passed")]
    settings = curriculum.problem.winner[0].run.settings
    assert [settings.at(position) == usual for position in (2, 3)] == [False, True]


def test_a_task_that_keeps_failing_is_put_back_until_it_can_be_learned():
    curriculum = followed(
        accuracy=lambda task, before, _: 20 if task == A and D not in before else 90
    )
    assert order_of(curriculum) == (B, C, D, A)
    assert results_of(curriculum, A) == [
        (1, "put back"),
        (1, "failed"),
        (1, "failed"),
        (4, "passed"),
    ]


def test_a_task_that_never_passes_is_kept_at_its_best_within_the_budget():
    curriculum = followed(accuracy=lambda task, _, own: min(own["rank"], 40) if task == A else 90)
    last = [attempt for attempt in curriculum.attempts if attempt.position == 4]
    assert max(last, key=lambda attempt: attempt.accuracy).result == "kept anyway"
    assert len(results_of(curriculum, A)) == 6


def test_a_task_that_always_diverges_leaves_no_winner():
    curriculum = followed(accuracy=lambda task, *_: None if task == B else 90)
    assert curriculum.problem.winner is None
    assert {o.status for o in curriculum.executor.recorded.values()} == {"failed", "pruned"}


def test_the_random_control_is_every_order_but_the_chosen_one():
    drawn = {shuffled(Order.of([A, B, C]), seed).tasks for seed in range(60)}
    assert drawn == set(permutations([A, B, C])) - {(A, B, C)}
    assert shuffled(Order.of([A]), 1).tasks == (A,)
