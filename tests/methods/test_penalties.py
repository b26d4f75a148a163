"""One 2 → 2 projection, small enough to work out by hand."""

import pytest
import torch

from olora_ray.methods.parts.adapters import Earlier, Factors
from olora_ray.methods.parts.moments import Moment, OldTasks, to_state
from olora_ray.plugins.registry import CONSTRAINTS
from olora_ray.testing import tiny


def factors(a, b, scale):
    a, b = (torch.tensor([rows], dtype=torch.float32, requires_grad=True) for rows in (a, b))
    return Factors(a, b, torch.tensor(scale))


def random_factors(rank, seed):
    generator = torch.Generator().manual_seed(seed)
    a, b = (torch.randn(shape, generator=generator) for shape in ((3, rank, 8), (3, 6, rank)))
    return Factors(a.requires_grad_(), b.requires_grad_(), torch.ones(rank))


# ΔW_old = [[1, 2], [1, 2]] + 2 · [[0, 2], [0, 0]] = [[1, 6], [1, 2]]
OLD = factors([[1, 2], [0, 1]], [[1, 2], [1, 0]], [1.0, 2.0])


def check(penalty, value, of_a, of_b, b=((1,), (-2,)), digits=5):
    """ΔW_new = 2 · [1, -2]ᵀ · [3, -4] = [[6, -8], [-12, 16]]"""
    new = factors([[3, -4]], b, [2.0])
    result = penalty(new)
    gradients = torch.autograd.grad(result, [new.a, new.b], materialize_grads=True)
    assert result.item() == pytest.approx(value, rel=10**-digits)
    for gradient, expected in zip(gradients, (of_a, of_b), strict=True):
        assert gradient.flatten().tolist() == pytest.approx(expected, rel=10**-digits)


def constraint(name, old=OLD, position=2, **settings):
    return CONSTRAINTS[name].build(old, tiny.stage(position, **settings))


@pytest.mark.parametrize(
    ("factor", "penalty", "value", "of_a", "of_b"),
    [
        # A_old · A_newᵀ = [-5, -4]
        ("A", "l1", 9, [-1, -3], [0, 0]),
        ("A", "squared", 41, [-10, -28], [0, 0]),
        # B_oldᵀ · B_new = [-1, 2]
        ("B", "l1", 3, [0, 0], [1, -1]),
        ("B", "squared", 5, [0, 0], [6, -2]),
    ],
)
def test_olora(factor, penalty, value, of_a, of_b):
    check(constraint("olora", factor=factor, penalty=penalty), value, of_a, of_b)


def test_size_is_the_sum_of_unsquared_norms():
    check(Factors.size, 5 + 13, [0.6, -0.8], [5 / 13, 12 / 13], b=[[5], [12]])


def test_size_has_gradient_zero_where_b_starts():
    check(Factors.size, 5, [0.6, -0.8], [0, 0], b=[[0], [0]])


def test_kfac():
    def task(inputs, gradients):
        matrices = {"inputs": inputs, "gradients": gradients}
        return to_state(
            {("p", side): Moment.leading(torch.tensor(m), 2) for side, m in matrices.items()}
        )

    # C is the sum [[3, 1], [1, 3]], and G the mean [[2, 0], [0, 1]].
    tasks = [
        task([[2.0, 1.0], [1.0, 2.0]], [[3.0, 0.0], [0.0, 2.0]]),
        task([[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [0.0, 0.0]]),
    ]
    old = Earlier(**vars(OLD), names=["p"], tasks=OldTasks(tasks, tiny.CPU))
    # A·C = [5, -9] and A·C·Aᵀ = 51. s²·G·B = [8, -8] and s²·Bᵀ·G·B = 24.
    # The stored eigenvectors have fp16's three digits.
    check(constraint("kfac", old), 51 * 24 / 2, [24 * 5, 24 * -9], [51 * 8, 51 * -8], digits=3)


def test_nlora():
    # 2 · ‖B‖₁ · ‖A‖₁
    check(constraint("nlora"), 2 * 3 * 7, [6, -6], [14, -14])


def test_ella():
    # ΔW_new ⊙ ΔW_old = [[6, -48], [-12, 32]], whose squares are [[36, 2304], [144, 1024]].
    # An entry x of a factor scales one column or row, so its gradient is 2 · that sum / x.
    check(constraint("ella"), 3508, [2 * 180 / 3, 2 * 3328 / -4], [2 * 2340, 2 * 1168 / -2])


def test_clora_over_the_whole_space_is_the_squared_norm():
    check(constraint("clora", subspace_rank=64), 25 + 5, [6, -8], [2, -4])


def test_clora_projects_on_a_subspace_that_is_fixed_for_the_run():
    def projection(position=2, **settings):
        """The gradient of ‖X·P‖² at X = I is 2·P·Pᵀ."""
        new = Factors(*(torch.eye(6)[None].requires_grad_() for _ in "ab"), torch.ones(6))
        penalty = constraint("clora", None, position, subspace_rank=2, **settings)
        return torch.cat(torch.autograd.grad(penalty(new), [new.a, new.b])) / 2

    both = projection()
    torch.testing.assert_close(both @ both, both)
    assert [side.trace().item() for side in both] == pytest.approx([2, 2])
    assert not torch.allclose(*both)
    assert torch.equal(projection(position=7), both)
    assert not torch.allclose(projection(seed=1), both)


@pytest.mark.parametrize(("factor", "length"), [("A", 5.0), ("B", 13.0)])
def test_the_random_control_keeps_the_length_and_changes_the_direction(factor, length):
    old, new = factors([[3, 4]], [[5], [12]], [1.0]), factors([[3, -4]], [[1], [-2]], [1.0])
    leaf = new.a if factor == "A" else new.b

    def direction(name, **settings):
        """With one old direction d, the penalty is |d · x| and its gradient is ±d."""
        value = constraint(name, old, factor=factor, **settings)(new)
        gradient = torch.autograd.grad(value, leaf)[0].flatten()
        assert value.item() == pytest.approx((gradient @ leaf.flatten()).item(), rel=1e-5)
        return gradient

    random = direction("random")
    assert random.norm().item() == pytest.approx(length)
    assert not torch.allclose(random.abs(), direction("olora").abs(), atol=0.01)
    assert torch.equal(random, direction("random", lambda1=9.0))
    assert not torch.allclose(random, direction("random", seed=1))


@pytest.mark.parametrize("name", ["olora", "nlora", "ella"])
def test_stacked_projections_add_up(name):
    def part(stack, index):
        return Factors(stack.a[[index]], stack.b[[index]], stack.scale)

    old, new = random_factors(4, seed=0), random_factors(2, seed=1)
    apart = sum(constraint(name, part(old, i))(part(new, i)) for i in range(3))
    torch.testing.assert_close(constraint(name, old)(new), apart)
    torch.testing.assert_close(Factors.size(new), sum(Factors.size(part(new, i)) for i in range(3)))
