import numpy as np

from posteriori.kernels.histograms import add_left_out_losses
from tests.kernels.support import close, output


def plain_add_left_out_losses(counts, pooled, shares, units, level_units, columns, pseudo_rows):
    row = np.minimum(counts, units[:, None])
    added = pseudo_rows[:, None, None, None] * level_units
    own = pooled - row + added * shares
    total = pooled.sum(axis=1, keepdims=True) - row + added
    by_level = (np.log(total / own) * counts / level_units).sum(axis=2)
    return np.einsum("spl,lc->cps", by_level, np.eye(columns.max() + 1)[columns])


def test_add_left_out_losses(random):
    counts = random.poisson(1.0, (3, 11)) * 0.7
    pooled = counts + random.random((2, 3, 11))
    shares = np.ascontiguousarray(random.dirichlet(np.ones(3), 11).T)
    units, level_units = random.uniform(0.5, 2, 3), random.uniform(0.5, 2, 11)
    given = counts, pooled, shares, units, level_units, np.arange(11) // 4, np.array([1.0, 4, 1e9])
    with output(3, 2, 3, start=0) as out:
        add_left_out_losses(*given, out)
    close(out, plain_add_left_out_losses(*given))
