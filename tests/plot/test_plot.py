import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import posteriori
from posteriori import BayesClassifier, MultinomialNB, datasets, evaluate, plot
from tests import allow
from tests.support import FIRST_SEED, LDA, NB, QDA, same, table

matplotlib.use("Agg")
FAR = (-400, 400, -400, 400)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def texts(ax):
    """What is written on the figure, once it has really been drawn."""
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return {each.get_text(): each for each in ax.figure.findobj(Text)}


def outlines(ax):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() == "-"]


def test_ellipses_hold_half_and_nine_tenths():
    X, y = datasets.three_classes()
    model, ax = QDA().fit(X, y), Figure().subplots()
    assert plot.densities(model, X, y, ax=ax) is ax
    assert not pyplot.get_fignums()
    assert len(outlines(ax)) == 6
    for i, rim in enumerate(outlines(ax)):
        same(1 - np.exp(-model.mahalanobis(rim)[:, i // 2] / 2), [0.9, 0.5][i % 2])


def test_naive_ellipses_lie_along_the_axes():
    X, y = datasets.three_classes()
    full, naive = (outlines(plot.densities(kind().fit(X, y)))[-1][1:] for kind in (QDA, NB))
    assert np.corrcoef(full.T)[0, 1] > 0.9
    same(np.corrcoef(naive.T)[0, 1], 0)


def test_contours_of_a_tuned_model_hold_their_share():
    def inside(ax, X, y):
        pairs = zip("AB", ax.collections, strict=True)
        return [[p.contains_points(X[y == k]).mean() for p in c.get_paths()] for k, c in pairs]

    of_data = []
    for seed in range(FIRST_SEED, FIRST_SEED + 3):
        model = BayesClassifier().fit(*datasets.two_classes(seed))
        ax = plot.densities(model, ax=Figure().subplots())
        same(inside(ax, *model.sample(30_000, seed)), [[0.9, 0.5]] * 2, 0.03)
        of_data += inside(ax, *datasets.two_classes(seed + 50))
    # The classes are bent and skewed, so any one density is only near them.
    same(np.mean(of_data, axis=0), [0.9, 0.5], 0.05)


def test_posterior_panels_show_the_models_probabilities():
    X, y = datasets.three_classes()
    model = QDA().fit(X, y)
    images = np.array(
        [ax.images[0].get_array() for ax in plot.posteriors(model, extent=(0, 4, -2, 0))]
    )
    half = 0.5 / images.shape[1]
    same(images[:, 0, -1], model.predict_proba([[4 - 4 * half, -2 + 2 * half]])[0])
    same(images.sum(axis=0), 1)


def test_regions_show_the_flaw_far_from_the_data_and_its_cures():
    X, y = datasets.three_classes()

    def ink(model, **options):
        ax = plot.regions(model.fit(X, y), extent=FAR, **options)
        return 1 - ax.images[0].get_array()[0].min(axis=1).mean()

    assert ink(QDA(), min_typicality=0) > 5 * ink(BayesClassifier(), min_typicality=0) > 0
    assert ink(QDA()) == 0


def test_regions_follow_costs():
    X, y = datasets.two_classes()
    models = LDA().fit(X, y), LDA(costs={"B": {"A": 50}}).fit(X, y)
    images = [plot.regions(model, min_typicality=0).images[0].get_array() for model in models]
    plain, careful = ((image[..., 0] > image[..., 2]).mean() for image in images)
    assert careful > plain + 0.05


def test_projection_draws_ldas_coordinates():
    X, y = table(width=5)
    model = LDA().fit(X, y)
    same(plot.projection(model, X, y).lines[0].get_xydata(), model.transform(X)[y == 0])
    X, y = table((40, 30), width=1)
    assert [
        bars.get_data().values.sum() for bars in plot.projection(LDA().fit(X, y), X, y).patches
    ] == [40, 30]


def spread_between(ax):
    """Of the classes' clouds, as a share of all the spread."""
    clouds = [line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"]
    return (
        1
        - np.mean([each.var(axis=0).sum() for each in clouds]) / np.vstack(clouds).var(axis=0).sum()
    )


@allow.too_few_rows
@pytest.mark.parametrize("kind", [LDA, NB, BayesClassifier])
@pytest.mark.parametrize("seed", range(2))
def test_many_columns_are_drawn_by_held_out_scores(kind, seed):
    X, y = np.random.default_rng(seed).normal(size=(60, 2000)), np.arange(60) % 3
    ax = plot.projection(kind().fit(X, y), X, y)
    assert ax.get_title("left").startswith("Held-out scores")
    assert spread_between(ax) < 0.2
    X[:, :300] += np.eye(3).repeat(100, axis=1)[y] * 2
    model = kind().fit(X, y)
    assert spread_between(plot.projection(model, X, y)) > 0.8
    assert "further apart than new" in plot.projection(model, X[:30], y[:30]).get_title("left")


def test_biplot_draws_scores_and_loadings():
    X, y = table(width=4)
    found = posteriori.canonical(X, y)
    for ax in (plot.biplot(found), plot.biplot(NB().fit(X, y), X, y)):
        same(ax.lines[0].get_xydata(), found.scores[y == 0])
        tips = np.array([text.xy for text in ax.texts if not text.get_text()])
        ratios = tips / found.structure[np.argsort(-np.linalg.norm(found.structure, axis=1))]
        same(ratios, abs(ratios[0, 0]))
    assert {"x0", "x3", "discriminant function"} <= set(
        texts(plot.biplot(posteriori.canonical(X, y > 0)))
    )
    noise = np.random.default_rng(0).normal(size=(90, 50))
    assert spread_between(plot.biplot(posteriori.canonical(noise, y))) < 0.2


def test_curves_enclose_their_areas():
    result = evaluate(LDA(), *table((60, 30), apart=0.5))
    for draw, area in ((plot.roc, result.auc), (plot.precision_recall, result.average_precision)):
        same(np.trapezoid(*draw(result).lines[0].get_xydata().T[::-1]), area)
    same(plot.roc(result).lines[1].get_xydata(), [[1 - result.specificity, result.sensitivity]])
    risks = plot.reliability(result).collections[-1].get_offsets()[:, 0]
    same(risks, result.reliability["predicted"])
    assert risks.min() < 0.3


def test_results_are_drawn_as_they_are():
    X, y = table(apart=0.5)
    model, result = QDA().fit(X, y), evaluate(QDA(), X, y)
    counts = {
        text.get_position()[::-1]: int(text.get_text()) for text in plot.confusion(result).texts
    }
    assert counts == {(i, j): n for (i, j), n in np.ndenumerate(result.confusion) if n}
    same(plot.reliability(result).collections[-1].get_offsets().T, result.calibration[:2])
    *steps, total = (bar.get_width() for bar in plot.contributions(model, X, row=3).patches)
    same([sum(steps), total], model.explain(X).log_odds[3])
    curve = posteriori.learning_curve(QDA(), X, y, sizes=[20, 60], repeats=3)
    line = plot.learning_curve(QDA(), X, y, sizes=[20, 60], repeats=3).lines[0]
    same(line.get_xydata().T, [curve.sizes, curve.error.mean(axis=0)])


def test_names_and_labels_stay_text():
    (X, y), labels = table(width=2), np.array(["[red]$a_$", "_x", "a\nb"])
    X, y = pd.DataFrame(X, columns=["$\\oops$", "_y"]), labels[y]
    model, wanted = QDA().fit(X, y), {"[red]$a_$", "_x", "a\\nb"}
    for draw in (plot.densities, plot.regions, plot.projection, plot.confusion):
        assert wanted <= set(texts(draw(model, X, y)))
    assert wanted | {"$\\oops$", "_y"} <= set(texts(plot.biplot(model, X, y)))
    assert wanted <= {text.split(" (")[0] for text in texts(plot.roc(model, X, y))}
    assert wanted <= set(texts(plot.learning_curve(model, X, y, repeats=1)))
    assert {"P([red]$a_$)", "$\\oops$"} <= set(texts(plot.posteriors(model, X, y)[0]))
    assert any(text.startswith("$\\oops$ = ") for text in texts(plot.contributions(model, X)))


def test_many_classes_and_rows():
    means = np.random.default_rng(0).normal(size=(26, 4)) * 4
    X, y = datasets.make_gaussians(means, np.eye(4), [4000] * 25 + [12])
    ax = plot.densities(QDA().fit(X, y), X, y)
    clouds = [line for line in ax.lines if line.get_linestyle() == "None"]
    assert len({(to_rgb(line.get_color()), line.get_marker()) for line in clouds}) == 26
    assert sum(len(line.get_xdata()) for line in clouds) < 5000
    assert set(map(str, range(26))) <= set(texts(ax))
    assert any("of 100,012 rows shown" in text for text in texts(ax))


@allow.too_few_rows
@pytest.mark.parametrize("kind", [QDA, LDA, NB, BayesClassifier])
@pytest.mark.parametrize("sizes", [(20,), (20, 15, 1)])
def test_degenerate_tables_keep_their_rows_in_view(kind, sizes):
    X, y = table(sizes)
    X[:, 0] = 1.0
    X[0, 1] = np.nan
    for columns in (None, "discriminant"):
        ax = plot.regions(kind().fit(X, y), X, y, columns=columns)
        assert sum(len(line.get_xdata()) for line in ax.lines) >= len(y) - 1


def test_animation_is_a_gif_that_changes(tmp_path):
    plot.animate(QDA(), *datasets.two_classes(), tmp_path / "film.gif", sizes=[9, 30, 300])
    with Image.open(tmp_path / "film.gif") as film:
        assert (film.format, film.n_frames) == ("GIF", 3)


def test_refusals():
    X, y = table()
    model = QDA().fit(X, y)
    for call, message in (
        (lambda: plot.regions(model, extent=(1, 0, 0, 1)), "extent must be"),
        (lambda: plot.posteriors(model, classes=[7]), "Give classes="),
        (lambda: plot.confusion(model, X), "Give y"),
        (lambda: plot.densities(MultinomialNB().fit(abs(X), y)), "no density"),
        (lambda: plot.densities(X, y), "posteriori classifier"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
