"""Cubes and DataArrays get the answers of their pixels as a table, in their own shape."""

import dask
import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier, CategoricalNB, MultinomialNB, evaluate
from tests.support import LDA, QDA, same, table

xr = pytest.importorskip("xarray")
X, y = table((40, 30, 20), width=4)
NAMES = np.array(["crop", "forest", "water"])
METHODS = [
    "predict_proba",
    "predict_log_proba",
    "predict_joint_log_proba",
    "typicality",
    "class_typicality",
    "decision_function",
    "mahalanobis",
    "transform",
]


def cube():
    """Its first pixel is empty, and its second lacks one band."""
    pixels = X.reshape(9, 10, 4).copy()
    pixels[0, 0] = np.nan
    pixels[0, 1, 0] = np.nan
    return pixels


def scene(pixels):
    """As rioxarray opens a file."""
    reference = xr.DataArray(0, attrs={"crs_wkt": "a projection"})
    coords = {"band": [1, 2, 3, 4], "y": np.arange(9.0), "x": 30 * np.arange(10.0)}
    bands_first = np.ascontiguousarray(np.moveaxis(pixels, -1, 0))
    image = xr.DataArray(bands_first, coords, dims=list(coords), attrs={"scale_factor": 0.1})
    return image.assign_coords(spatial_ref=reference)


@pytest.mark.parametrize(
    ("kind", "method"),
    [(LDA, method) for method in METHODS] + [(BayesClassifier, method) for method in METHODS[:5]],
)
def test_every_method_answers_in_the_images_shape(kind, method):
    apply, pixels = getattr(kind().fit(X, NAMES[y]), method), cube()
    expected = apply(pixels.reshape(90, 4))
    expected[0] = np.nan
    expected = expected.reshape(9, 10, *expected.shape[1:])
    np.testing.assert_allclose(apply(pixels), expected, atol=1e-9)
    np.testing.assert_allclose(apply(np.stack([pixels, pixels]))[1], expected, atol=1e-9)
    for image in (scene(pixels), scene(pixels).chunk({"band": 1, "y": 4, "x": 5})):
        found = apply(image)
        assert found.dims[-2:] == ("y", "x")
        assert found.x.equals(image.x)
        assert (found.spatial_ref.attrs, found.attrs) == (image.spatial_ref.attrs, {})
        np.testing.assert_allclose(found.transpose("y", "x", ...), expected, atol=1e-9)


@pytest.mark.parametrize("labels", [NAMES[y], NAMES[y].astype(object), y, y > 0])
def test_an_empty_pixel_has_no_class(labels):
    model, pixels = QDA().fit(X, labels), cube()
    expected = model.predict(pixels.reshape(90, 4))[1:].tolist()
    masked = model.predict(pixels)
    assert (masked.shape, masked.dtype) == ((9, 10), model.classes_.dtype)
    assert masked.ravel().tolist() == [None, *expected]
    for image in (scene(pixels), scene(pixels).chunk({"y": 1, "x": 1})):
        found = model.predict(image).compute()
        assert found.isnull().values.ravel().tolist() == [True] + [False] * 89
        assert found.values.ravel()[1:].tolist() == expected


def test_classes_and_components_label_their_dimension():
    model = LDA().fit(X, NAMES[y])
    assert model.predict_proba(scene(cube()))["class"].values.tolist() == NAMES.tolist()
    assert model.transform(scene(cube())).dims == ("component", "y", "x")


@pytest.mark.parametrize("kind", [QDA, MultinomialNB, CategoricalNB])
def test_a_mask_or_a_fill_value_marks_gaps_among_integers(kind):
    counts = (2 * abs(X) + 1).astype(np.uint16)
    model, pixels = kind().fit(counts, y), counts.reshape(9, 10, 4).copy()
    pixels[0] = 0
    expected = model.predict_proba(counts).reshape(9, 10, 3)
    expected[0] = np.nan
    np.testing.assert_allclose(model.predict_proba(np.ma.masked_equal(pixels, 0)), expected)
    filled = model.predict_proba(scene(pixels).assign_attrs(_FillValue=0))
    np.testing.assert_allclose(filled.transpose("y", "x", "class"), expected)


def test_a_chunked_image_stays_lazy():
    def refuse(*_, **__):
        raise AssertionError("It was computed.")

    with dask.config.set(scheduler=refuse):
        found = QDA().fit(X, y).predict_proba(scene(cube()).chunk({"y": 4}))
    assert found.chunks == ((3,), (4, 4, 1), (10,))


def test_bands_are_matched_by_name_where_they_have_names():
    model, image = QDA().fit(pd.DataFrame(X, columns=list("bgrn")), y), scene(cube())
    named = image.assign_coords(band=list("bgrn"))
    assert model.predict_proba(named[::-1]).equals(model.predict_proba(image))
    with pytest.raises(ValueError, match="no band called 'n'"):
        model.predict(image.assign_coords(band=list("bgrs")))


def test_bands_in_the_wrong_place_are_refused():
    model = QDA().fit(X, y)
    with pytest.raises(ValueError, match="4 columns, but the last axis of the image has 10"):
        model.predict(scene(cube()).values)
    with pytest.raises(ValueError, match="dimension 'band' of the image has 3"):
        model.predict(scene(cube())[:3])
    with pytest.raises(ValueError, match="to_dataarray"):
        model.predict(scene(cube()).to_dataset("band"))


@pytest.mark.parametrize("kind", [QDA, BayesClassifier])
@pytest.mark.parametrize("chunked", [False, True])
def test_data_arrays_serve_as_rows_and_labels(kind, chunked):
    rows, labels = xr.DataArray(X, dims=["pixel", "band"]), xr.DataArray(NAMES[y], dims="pixel")
    if chunked:
        rows, labels = rows.chunk(40), labels.chunk(40)
    model, expected = kind().fit(rows, labels), kind().fit(X, NAMES[y])
    same(model.predict_proba(rows), expected.predict_proba(X))
    assert model.score(rows, labels) == expected.score(X, NAMES[y])
    assert evaluate(QDA(), rows, labels).log_loss == evaluate(QDA(), X, y).log_loss


def test_a_pixel_of_declared_missing_values_is_empty():
    model = BayesClassifier(missing_values=[-9999]).fit(X, y)
    coded = np.nan_to_num(cube(), nan=-9999)
    np.testing.assert_allclose(model.predict_proba(coded), model.predict_proba(cube()))
    assert model.predict(coded).mask.sum() == 1
