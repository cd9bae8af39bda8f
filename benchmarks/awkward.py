"""Random tables of ordinary awkward columns, scored beside a cautious LightGBM.

Each table is drawn from its seed: 2 to 4 classes, 300 to 30,000 rows and 2 to 8 columns of up
to four kinds, which are independent given the class. A column's ordinary values may follow the
class, and so may its awkward ones.
"""

from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.runner import main, slow
from benchmarks.timing import print_table
from posteriori import BayesClassifier
from posteriori.kernels.threads import thread_count

N_TEST_ROWS = 5000
# Seeds under 3,000 shaped the design. These say how it does on other tables only for as long as
# no choice rests on them.
UNSEEN_SEEDS = range(3000, 3200)
CAUTIOUS = ({"num_leaves": 3, "n_estimators": 60}, {"num_leaves": 8, "n_estimators": 100})


class Cells:
    """What a column is made from: the rows' classes, and random numbers."""

    def __init__(self, y: np.ndarray, random: np.random.Generator) -> None:
        self.y = y
        self.random = random
        self.n_rows = len(y)

    def shift(self) -> np.ndarray:
        """Return a random amount for each row, which is the same within a class."""
        strength = self.random.choice([0, 0.5, 1.2])
        return strength * self.random.normal(size=self.y.max() + 1)[self.y]

    def normal(self) -> np.ndarray:
        return self.shift() + self.random.normal(size=self.n_rows)

    def sometimes(self, low: float, high: float, telling: bool = False) -> np.ndarray:
        """Return a mask of some share of the rows, which differs by class if it is `telling`."""
        share = np.exp(self.random.uniform(np.log(low), np.log(high)))
        odds = share / (1 - share) * np.exp(2 * self.shift() * telling)
        return self.random.random(self.n_rows) < odds / (1 + odds)


def plain(cells: Cells):
    return cells.normal()


def heavy_tails(cells: Cells):
    return cells.shift() + cells.random.standard_t(cells.random.uniform(1, 3), cells.n_rows)


def skewed(cells: Cells):
    return np.exp(cells.random.uniform(1, 2.5) * cells.normal())


def spike(cells: Cells):
    return np.where(cells.sometimes(0.2, 0.9, telling=True), 0, np.exp(cells.normal() + 3))


def stuck(cells: Cells):
    value = round(cells.random.normal(), 1)
    return np.where(cells.sometimes(0.03, 0.3, telling=True), value, cells.normal())


def coded(cells: Cells):
    is_code = cells.sometimes(0.02, 0.3, telling=cells.random.random() < 0.5)
    return np.where(is_code, cells.random.choice([-999, 9999]), 50 + 10 * cells.normal())


def typos(cells: Cells):
    slips = 10.0 ** cells.random.integers(1, 4, cells.n_rows)
    return (20 + 3 * cells.normal()) * np.where(cells.sometimes(0.002, 0.03), slips, 1)


def far_values(cells: Cells):
    far = cells.random.uniform(3000, 5000, cells.n_rows)
    return np.where(cells.sometimes(0.003, 0.03, telling=True), far, 50 + 10 * cells.normal())


def capped(cells: Cells):
    return cells.normal().clip(max=cells.random.uniform(-0.5, 1))


def rating(cells: Cells):
    return (3 + cells.normal()).round().clip(1, 5)


def rare_flag(cells: Cells):
    return cells.sometimes(0.001, 0.05, telling=True) * 1.0


def telling_gaps(cells: Cells):
    return np.where(cells.sometimes(0.05, 0.5, telling=True), np.nan, cells.normal())


def levels(cells: Cells):
    random = cells.random
    n_levels = random.choice([3, 8, 40, 300])
    n_classes = cells.y.max() + 1
    effects = np.exp(random.choice([0, 0.5, 1.2]) * random.normal(size=(n_classes, n_levels)))
    bounds = (effects / np.arange(1, n_levels + 1) ** 0.7).cumsum(axis=1)[cells.y]
    codes = (bounds < random.random((cells.n_rows, 1)) * bounds[:, -1:]).sum(axis=1)
    return pd.Categorical.from_codes(codes, [f"level {i}" for i in range(n_levels)])


COLUMNS = (
    *(plain, heavy_tails, skewed, spike, stuck, coded, typos, far_values, capped, rating),
    *(rare_flag, telling_gaps, levels),
)


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray


def awkward(seed: int) -> tuple[Rows, Rows]:
    """Return the training rows and the test rows. Only the former have copies."""
    random = np.random.default_rng([seed, 19])
    n_rows = int(300 * 100 ** random.random())
    n_classes = random.choice([2, 2, 3, 4])
    shares = np.ones(n_classes)
    shares[0] = random.choice([1, 1, 0.3, 0.08])
    y = random.choice(n_classes, n_rows + N_TEST_ROWS, p=shares / shares.sum())

    kinds = random.choice(random.choice(COLUMNS, random.integers(1, 5)), random.integers(2, 9))
    X = pd.DataFrame(
        {f"{kind.__name__} {j}": kind(Cells(y, random)) for j, kind in enumerate(kinds)}
    )
    weights = np.ones(len(y))
    train = np.arange(n_rows)
    match random.choice(["none", "none", "none", "survey", "balanced", "copies", "oversampled"]):
        case "survey":
            weights = (1100 * random.lognormal(0, 0.5, len(y))).round()
        case "balanced":
            weights = np.where(y == 0, round(1 / shares[0]) + 1.0, 1)
        case "copies":
            train = train[: n_rows // 2].repeat(random.integers(1, 4, n_rows // 2))
        case "oversampled":
            train = train.repeat(np.where(y[train] == 0, 3, 1))[:n_rows]
            weights[n_rows:] = np.where(y[n_rows:] == 0, 3, 1)
    parts = random.permutation(train), np.arange(n_rows, len(y))
    return tuple(Rows(X.iloc[rows], y[rows], weights[rows]) for rows in parts)


def log_loss(model, train: Rows, test: Rows) -> float:
    model.fit(train.X, train.y, sample_weight=train.weights)
    own = model.predict_proba(test.X)[np.arange(len(test.y)), test.y]
    return np.average(-np.log(own.clip(1e-15)), weights=test.weights)


def lightgbm_loss(train: Rows, test: Rows) -> float:
    """Return the better of two cautious settings, as judged on the test rows themselves."""
    from lightgbm import LGBMClassifier

    train = train._replace(weights=train.weights / train.weights.mean())
    models = (LGBMClassifier(verbose=-1, n_jobs=thread_count(), **each) for each in CAUTIOUS)
    return min(log_loss(model, train, test) for model in models)


def summarise(ours: np.ndarray, theirs: np.ndarray) -> list[str]:
    """Return the tables over 10% and 25% worse, each plus 0.01, and the worst and mean ratios."""
    counts = [str((ours > limit * theirs + 0.01).sum()) for limit in (1.1, 1.25)]
    ratios = (ours + 0.005) / (theirs + 0.005)
    return [*counts, f"{ratios.max():.2f}", f"{geometric_mean(ratios):.3f}"]


@slow
def awkward_tables() -> None:
    ours, theirs = [], []
    for seed in UNSEEN_SEEDS:
        train, test = awkward(seed)
        ours.append(log_loss(BayesClassifier(), train, test))
        theirs.append(lightgbm_loss(train, test))
    print(f"### Log loss on {len(ours)} awkward tables, beside a cautious LightGBM\n")
    header = ["Over 10% worse", "Over 25% worse", "Worst ratio", "Geometric mean"]
    print_table(header, [summarise(np.array(ours), np.array(theirs))])


PARTS = (awkward_tables,)

if __name__ == "__main__":
    main(PARTS)
