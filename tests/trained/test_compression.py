"""Compression keeps what moves the tasks' predictions the most."""

import pytest
import torch

from olora_ray.methods.parts.moments import Moment, OldTasks, summed, to_state
from olora_ray.trained.compression import compressed

INPUTS, OUTPUTS, CPU = 12, 9, torch.device("cpu")


def task(directions=4):
    """Return statistics of a projection `p`, in which a few directions matter."""
    rows = {"inputs": torch.randn(30, INPUTS), "gradients": torch.randn(30, OUTPUTS)}
    skewed = {side: own * torch.rand(own.shape[1]) ** 3 for side, own in rows.items()}
    return to_state({("p", side): Moment.of_rows(own, directions) for side, own in skewed.items()})


def dense(tasks, side, width):
    return OldTasks(tasks, CPU).moment("p", side, width).of(torch.eye(width)).double()


def root(matrix):
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp(min=0).sqrt() @ vectors.T


@pytest.mark.parametrize("seed", range(20))
def test_no_update_of_that_rank_has_a_lower_weighted_error(seed):
    torch.manual_seed(seed)
    a, b, rank = torch.randn(7, INPUTS), torch.randn(OUTPUTS, 7), 1 + seed % 6
    tasks = [task() for _ in range(seed % 3)]
    left, right = (
        root(dense(tasks, side, width)) if tasks else torch.eye(width).double()
        for side, width in (("gradients", OUTPUTS), ("inputs", INPUTS))
    )
    new_a, new_b = compressed("p", (a, b), rank, tasks)
    error = left @ (b @ a - new_b @ new_a).double() @ right
    least = torch.linalg.svdvals(left @ (b @ a).double() @ right)[rank:].norm()
    assert len(new_a) == rank
    assert error.norm().item() == pytest.approx(least.item(), rel=1e-3)


@pytest.mark.parametrize("true_rank", [0, 1, 3])
def test_an_update_that_has_no_more_than_that_rank_is_kept_whole(true_rank):
    torch.manual_seed(true_rank)
    a, b = torch.randn(7, INPUTS), torch.randn(OUTPUTS, true_rank) @ torch.randn(true_rank, 7)
    new_a, new_b = compressed("p", (a, b), 4, [task()])
    torch.testing.assert_close(new_b @ new_a, b @ a, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize(("side", "width"), [("inputs", INPUTS), ("gradients", OUTPUTS)])
def test_summed_statistics_weigh_like_the_tasks_that_they_stand_for(count, side, width):
    torch.manual_seed(count)
    *old, new = (task() for _ in range(count + 1))
    ours, theirs = dense([summed(old), new], side, width), dense([*old, new], side, width)
    assert (ours - theirs).norm() < 0.01 * theirs.norm()
