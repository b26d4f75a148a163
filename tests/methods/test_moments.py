import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.methods.parts.moments import TASKS_WORTH, Moment

quick = settings(max_examples=25, derandomize=True, deadline=None)


def second_moment(seed, width, rows=40):
    """Its eigenvalues fall off, as those of real activations do."""
    generator = torch.Generator().manual_seed(seed)
    basis = torch.linalg.qr(torch.randn(width, width, generator=generator)).Q
    x = torch.randn(rows, width, generator=generator) * 0.8 ** torch.arange(width) @ basis
    return x.T @ x / rows


@quick
@given(seed=st.integers(0, 999), width=st.integers(1, 12), count=st.integers(1, 14))
def test_a_moment_keeps_the_trace_and_is_whole_with_enough_directions(seed, width, count):
    matrix = second_moment(seed, width)
    kept = Moment.leading(matrix, count).dense()
    torch.testing.assert_close(kept.trace(), matrix.trace())
    if count >= width - 1:
        torch.testing.assert_close(kept, matrix)


def test_few_directions_of_a_wide_matrix_are_its_leading_ones():
    matrix = second_moment(0, 300)
    kept = Moment.leading(matrix, 8)
    exact = torch.linalg.eigvalsh(matrix).flip(0)[:8]
    torch.testing.assert_close(kept.excess + kept.floor, exact, rtol=1e-3, atol=0)


@quick
@given(seed=st.integers(0, 999), tasks=st.integers(1, 9))
def test_a_sum_keeps_its_trace_and_stops_growing(seed, tasks):
    parts = [Moment.leading(second_moment(seed + task, 20), 2) for task in range(tasks)]
    total, exact = Moment.total(parts), sum(part.dense() for part in parts)
    assert len(total.vectors) == 2 * min(tasks, TASKS_WORTH)
    torch.testing.assert_close(total.dense().trace(), exact.trace())
    if tasks <= TASKS_WORTH:
        torch.testing.assert_close(total.dense(), exact)


def test_the_fewest_directions_that_hold_an_energy():
    moment = Moment.leading(torch.diag(torch.tensor([1.0, 6.0, 0.0, 3.0])), 4)
    found = {energy: moment.holding(energy).abs().argmax(1).tolist() for energy in (0.5, 0.7, 1)}
    assert found == {0.5: [1], 0.7: [1, 3], 1: [1, 3, 0]}


@quick
@given(seed=st.integers(0, 999), rows=st.integers(1, 30), count=st.integers(1, 24))
def test_a_moment_of_rows_is_that_of_their_product(seed, rows, count):
    vectors = torch.randn(rows, 20, generator=torch.Generator().manual_seed(seed))
    ours, expected = Moment.of_rows(vectors, count), Moment.leading(vectors.T @ vectors, count)
    torch.testing.assert_close(ours.vectors @ ours.vectors.T, torch.eye(min(count, 20)))
    torch.testing.assert_close(ours.dense(), expected.dense(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("different", [1, 2, 3])
def test_a_few_rows_many_times_over_have_a_moment(different, seed):
    """The first layer of a decoder sees only the few tokens of the labels."""
    few = torch.randn(different, 1024, generator=torch.Generator().manual_seed(seed))
    vectors = few.bfloat16().float().repeat(96 // different, 1)
    kept = Moment.of_rows(vectors, 160)
    torch.testing.assert_close(kept.dense(), vectors.T @ vectors, atol=0.01, rtol=1e-3)
