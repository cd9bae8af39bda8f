import numpy as np
import pytest

from posteriori.kernels.moments import accumulate, add_blocks, floored_variances, mirror
from tests.kernels.support import SHAPES, SIZES, both_weightings, close, every_layout, output

# The first two lengths of the scatter, for three groups; None stands for the width.
FORMS = {"full": (3, None), "pooled": (1, None), "diagonal": (3, 1), "pooled diagonal": (1, 1)}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def plain_accumulate(rows, groups, weights, form):
    members, seen = np.eye(3)[groups].T * weights, ~np.isnan(rows)
    counts = members @ seen
    means = members @ np.nan_to_num(rows) / np.where(counts > 0, counts, 1)
    residuals = np.nan_to_num(rows - means[groups])
    scatter = (members[:, None] * residuals.T) @ residuals
    if form[0] == 1:
        scatter = scatter.sum(axis=0, keepdims=True)
    if form[1] == 1:
        scatter = scatter.diagonal(axis1=1, axis2=2)[:, None]
    return (members > 0).sum(axis=1), counts, means, scatter


def run(rows, groups, weights, form, cuts=()):
    """Whether all rows were complete, and the totals, adding the parts between cuts in turn."""
    width = rows.shape[1]
    with (
        output(3, start=0, dtype=np.int64) as sizes,
        output(3, width, start=0) as counts,
        output(3, width, start=0) as means,
        output(form[0], form[1] or width, width, start=0) as scatter,
    ):
        parts = zip(*(np.split(each, cuts) for each in (rows, groups, weights)), strict=True)
        complete = [accumulate(*part, sizes, counts, means, scatter) for part in parts]
    return all(complete), (sizes, counts, means, scatter)


@every_form
@every_layout
def test_complete_rows(form, layout, random):
    for n_rows, width in [*SHAPES, (1000, 65), (2100, 3)]:  # Past a group's first block.
        rows, groups = random.normal(size=(n_rows, width)), random.integers(3, size=n_rows)
        for given, weights in both_weightings(random, n_rows):
            expected = plain_accumulate(rows, groups, weights, form)
            for cuts in ((), [n_rows // 3]):
                complete, totals = run(layout(rows), groups, given, form, cuts)
                assert complete
                for pair in zip(totals, expected, strict=True):
                    close(*pair, 1e-11)


@pytest.mark.parametrize("form", [FORMS["diagonal"], FORMS["pooled diagonal"]])
@every_layout
def test_missing_cells_are_skipped(form, layout, random):
    for n_rows, width in [*SHAPES, (2100, 3)]:
        rows, groups = random.normal(size=(n_rows, width)), random.integers(3, size=n_rows)
        rows[random.random(rows.shape) < 0.3] = rows[groups == 1, 0] = np.nan
        for given, weights in both_weightings(random, n_rows):
            complete, totals = run(layout(rows), groups, given, form)
            assert complete == (not np.isnan(rows[weights > 0]).any())
            for pair in zip(totals, plain_accumulate(rows, groups, weights, form), strict=True):
                close(*pair, 1e-11)


def plain_add_blocks(rows, groups):
    return np.tril(plain_accumulate(rows, groups, np.ones(len(rows)), FORMS["full"])[3])


@pytest.mark.parametrize("block_rows", [2, 7, 500])
def test_blocks_of_any_length_give_the_same_lower_triangle(block_rows, random):
    rows, groups = random.normal(size=(300, 19)), random.integers(3, size=300)
    sizes, totals, scatter = np.zeros(3, np.int64), np.zeros((2, 3, 19)), np.zeros((3, 19, 19))
    with output(4, block_rows + 1, start=0, dtype=np.int64) as lists:
        assert add_blocks(rows, groups, np.empty(0), lists, sizes, *totals, scatter)
    close(np.tril(scatter), plain_add_blocks(rows, groups), 1e-11)


def plain_mirror(matrices):
    return np.tril(matrices) + np.tril(matrices, -1).transpose(0, 2, 1)


def test_mirror(random):
    for width in SIZES:
        matrices = random.normal(size=(2, width, width))
        with output(2, width, width, start=matrices) as out:
            mirror(out)
        close(out, plain_mirror(matrices))


def test_a_constant_has_no_scatter_and_an_offset_costs_no_digits(random):
    rows, groups = random.integers(9, size=(999, 3)) * [1.0, 1, 0], np.arange(999) % 3
    weights, form = random.random(999), FORMS["full"]
    _, (*_, scatter) = run(rows + np.array([1e9, 0, 0.1]), groups, weights, form)
    assert not scatter[:, 2].any()
    close(scatter, plain_accumulate(rows, groups, weights, form)[3], 1e-6)


@pytest.mark.parametrize("growth", [0.9, 1.0, 1.1])
def test_a_far_first_row_costs_no_digits_however_the_weights_grow(growth, random):
    rows, groups = random.normal(size=(900, 3)), np.zeros(900, np.int64)
    rows[0] += 1e6
    weights = growth ** np.arange(900.0)
    weights[0] = 1e-14
    _, (*_, scatter) = run(rows, groups, weights, FORMS["full"], cuts=[1, 2, 3])
    expected = plain_accumulate(rows, groups, weights, FORMS["full"])[3]
    close(scatter / expected.max(), expected / expected.max(), 1e-9)


@every_form
def test_a_gap_after_complete_blocks_is_skipped(form, random):
    rows, groups = random.normal(size=(3000, 9)), random.integers(3, size=3000)
    rows[1500, 8] = np.nan
    complete, (*totals, scatter) = run(rows, groups, np.empty(0), form)
    *expected, expected_scatter = plain_accumulate(rows, groups, np.ones(3000), form)
    assert not complete
    for pair in zip(totals, expected, strict=True):
        close(*pair)
    close(scatter[:, :8, :8], expected_scatter[:, :8, :8], 1e-10)


def plain_floored_variances(counts, means, squares, unbiased, floor):
    between = counts * (means - np.average(means, axis=0, weights=counts)) ** 2
    overall = (squares + between).sum(axis=0) / counts.sum(axis=0)
    return squares / (counts - unbiased) + (squares == 0) * floor * overall


@pytest.mark.parametrize("unbiased", [False, True])
def test_floored_variances(unbiased, random):
    for shape in SHAPES:
        counts, means, squares = random.random((3, *shape)) + 1
        counts[:] = counts[:, :1]
        squares[1:, 1:] *= random.random(shape)[1:, 1:] < 0.7
        with output(*shape) as out:
            assert floored_variances(counts, means, squares, unbiased, 0.01, out)
        close(out, plain_floored_variances(counts, means, squares, unbiased, 0.01))
        for change in ((0, -1, -1), (2, -1), (slice(1, 3), ..., -1)):
            spoilt = np.array([counts, means, squares])
            spoilt[change] = 0  # An empty cell, a constant group, a constant column.
            assert not floored_variances(*spoilt, unbiased, 0.01, out)
