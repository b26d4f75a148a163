from itertools import combinations

import numpy as np
import pytest

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.domain.steps import global_batches
from olora_ray.engine.batching import TokenBudget, micro_batches, share_of
from olora_ray.testing import tiny


def random_lengths(seed, most=60):
    rng = np.random.default_rng(seed)
    return rng.integers(1, 512, rng.integers(1, most))


def test_a_batch_holds_its_rows_and_marks_the_padding():
    examples, rows = tiny.examples(), np.array([7, 0, 3, 4])
    batch = Batch.of(examples, rows, tiny.CPU)
    for index, row in enumerate(rows):
        source, target = batch.sources[index], batch.targets[index]
        assert source[batch.mask[index]].tolist() == examples.sources[row].tolist()
        assert target[target != IGNORED].tolist() == examples.targets[row].tolist()
    assert list(batch.lengths) == batch.mask.sum(dim=1).tolist()


def test_each_epoch_has_every_row_once_in_an_order_of_its_own():
    steps = list(global_batches(tiny.stage(batch_size=4, epochs=2), 10))
    assert [len(step) for step in steps] == [4, 4, 2, 4, 4, 2]
    first, second = np.concatenate(steps).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_siblings_see_the_rows_in_one_order_and_other_seeds_do_not():
    def order(**changes):
        return np.concatenate(list(global_batches(tiny.stage(**changes), 20))).tolist()

    assert order() == order(lambda1=5.0, rank=4) != order(seed=1)


@pytest.mark.parametrize("workers", [1, 2, 3, 8])
def test_workers_share_all_rows_evenly_to_within_one_row(workers):
    for seed in range(50):
        lengths = random_lengths(seed)
        rows = np.arange(len(lengths))
        shares = [share_of(rows, lengths, rank, workers) for rank in range(workers)]
        assert sorted(np.concatenate(shares)) == list(rows)
        for share in shares:
            assert abs(lengths[share].sum() - lengths.sum() / workers) <= lengths.max()


def test_micro_batches_keep_every_row_and_only_a_single_row_exceeds_the_budget():
    for seed in range(50):
        lengths = random_lengths(seed)
        rows = share_of(np.arange(len(lengths)), lengths, 0, 1)
        budget = TokenBudget(40 * seed + 1, overhead=100)
        batches = micro_batches(rows, lengths, budget)
        assert np.concatenate(batches).tolist() == rows.tolist()
        assert all(len(b) == 1 or len(b) * lengths[b].max() <= budget.tokens for b in batches)


def test_no_other_cut_is_cheaper():
    budget = TokenBudget(1000, overhead=100)

    def cost(batches, lengths):
        sizes = [len(rows) * lengths[rows].max() for rows in batches]
        return sum(sizes) + budget.overhead * len(sizes) if max(sizes) <= budget.tokens else np.inf

    for seed in range(20):
        lengths = random_lengths(seed, most=9)
        rows = np.argsort(-lengths)
        cuts = [c for n in range(len(rows)) for c in combinations(range(1, len(rows)), n)]
        best = min(cost(np.split(rows, cut), lengths) for cut in cuts)
        assert cost(micro_batches(rows, lengths, budget), lengths) == best


def test_halving_ends_at_single_rows():
    lengths, rows, budget = np.full(8, 100), np.arange(8), TokenBudget(10_000, overhead=100)
    counts = []
    while budget.halve(batches := micro_batches(rows, lengths, budget), lengths):
        counts.append(len(batches))
    assert [*counts, len(batches)] == [1, 2, 4, 8]


def test_a_worker_without_rows_has_no_micro_batches():
    assert micro_batches(np.arange(0), np.array([5]), TokenBudget(10, overhead=1)) == []
