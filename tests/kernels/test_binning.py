import numpy as np
import pytest

from posteriori.kernels.binning import GAP, NO_EDGE, bin_rows, place_edges, sum_by_bin
from tests.kernels.support import close, every_layout, output

ROWS = (1, 7, 256, 300)


def edges_of(values, weights):
    with output(1) as signs, output(1, GAP) as out:
        place_edges(values[None], values.argsort()[None], weights, signs, out)
    return signs[0], out[0]


def plain_place_edges(values, weights):
    distinct, which = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    rooms = np.minimum(np.bincount(which, weights), 3 * weights.sum() / GAP)
    by_rank = (rooms.cumsum() - rooms / 2) / rooms.sum()
    positions = GAP * (0.8 * by_rank + 0.2 * (distinct - distinct[0]) / np.ptp(distinct))
    cuts = np.searchsorted(positions[1:], np.arange(1, min(int(positions[-1]) + 1, GAP)))
    return 0.5013 * distinct[cuts] + 0.4987 * distinct[cuts + 1]


@pytest.mark.parametrize("n_rows", [0, 1, 2, 63, 64, 900])
@pytest.mark.parametrize("common", [0, 0.5])
def test_place_edges(random, n_rows, common):
    values = random.normal(size=n_rows) * (random.random(n_rows) >= common)
    weights = random.random(n_rows) + 0.1
    sign, out = edges_of(np.r_[np.nan, values], np.r_[1, weights])
    changes = (values - values[:1])[values != values[:1]]
    assert sign == np.sign(np.r_[changes, 1][0])
    expected = plain_place_edges(sign * values, weights)
    close(out[: len(expected)], expected)
    assert (out[len(expected) :] == NO_EDGE).all()
    assert out[-1] == NO_EDGE


def test_an_edge_parts_any_numbers_that_differ_by_more_than_rounding():
    values = np.array([-NO_EDGE, 0.3, 0.1 + 0.2, 0.3 + 1e-13, NO_EDGE])
    _, out = edges_of(values, np.ones(5))
    assert np.searchsorted(np.unique(out), values).tolist() == [0, 1, 1, 2, 3]


def plain_bin_rows(numbers, edges, codes, lookup):
    return np.column_stack([*map(np.searchsorted, edges, numbers.T), lookup[codes + 1]])


@every_layout
@pytest.mark.parametrize("n_rows", ROWS)
def test_bin_rows(random, layout, n_rows):
    numbers, codes = random.normal(size=(n_rows, 3)), random.integers(-1, 3, (n_rows, 2))
    edges = np.sort(random.normal(size=(2, GAP)))
    numbers[::3, 0], numbers[::4, 2], edges[0, 5:], edges[1, -1] = np.nan, edges[0, 2], 9, 9
    lookup = np.array([GAP, 2, GAP, 0])
    out = np.empty((n_rows, 3), np.uint8)
    columns, partners = np.array([2, 0]), np.array([2, 1])
    signs, slopes = np.array([1.0, -1.0]), np.array([0.0, 0.5])
    features = layout(numbers), columns, partners, signs, slopes, edges
    bin_rows(*features, layout(codes), np.array([1]), np.r_[2, lookup], out)
    values = numbers[:, columns] * signs + numbers[:, partners] * slopes
    assert (out == plain_bin_rows(values, edges, codes[:, 1], lookup)).all()


def plain_sum_by_bin(bins, values):
    return np.einsum("ijb,ic->jbc", bins[:, :, None] == np.arange(GAP + 1), values)


@pytest.mark.parametrize("width", [1, 8, 11])
def test_sum_by_bin(random, width):
    bins = random.integers(GAP + 1, size=(90, 4), dtype=np.uint8)
    values = random.normal(size=(90, width))
    with output(4, GAP + 1, width, start=0) as out:
        sum_by_bin(bins, values, out)
    close(out, plain_sum_by_bin(bins, values))
