"""Applying a model to each pixel of a cube or of an xarray DataArray."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from posteriori.model.model import Model
from posteriori.model.wording import listing
from posteriori.specifications import Complement, Multinomial
from posteriori.tables.batch import Array, Batch
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Schema

# It gives one value, or one row of values, for each row of a batch.
Method = Callable[[Model, Batch], Array]

_BAND = "band"  # rioxarray's name for that dimension.


def is_image(X: Any) -> bool:
    """Return whether X is an array of more than two dimensions, or a DataArray of at least two."""
    if isinstance(X, np.ndarray):
        return X.ndim > 2
    # Nobody can hold a DataArray without having imported xarray.
    xarray = sys.modules.get("xarray")
    if xarray is None:
        return False
    if isinstance(X, xarray.Dataset):
        raise ValueError('Give a DataArray, not a Dataset: use dataset.to_dataarray("band").')
    return isinstance(X, xarray.DataArray) and X.ndim > 1


def apply_to_image(method: Method, model: Model, image: Any, gives_labels: bool) -> Any:
    """Return the method's results in the image's shape. A pixel with no band at all gets none."""
    if not isinstance(image, np.ndarray):
        return _apply_to_data_array(method, model, image, gives_labels)
    _check_bands(image.shape[-1], "the last axis", model.schema)
    results, is_empty = _apply_to_cube(method, model, image)
    if gives_labels:
        return np.ma.MaskedArray(results, is_empty)
    results[is_empty] = np.nan
    return results


def _apply_to_cube(method: Method, model: Model, cube: Array) -> tuple[Array, Array]:
    """Return the results for a (..., bands) array, and which of its pixels are empty."""
    shape = cube.shape[:-1]
    batch = read_batch(cube.reshape(-1, cube.shape[-1]), model.schema, known=model.known)
    is_empty = _is_empty(batch)
    if is_empty.any() and isinstance(model.specification, Multinomial | Complement):
        # These models refuse gaps, so an empty pixel is given to them as counts of zero.
        counts = np.where(is_empty[:, None], 0, np.asarray(batch.numeric))
        batch = replace(batch, numeric=counts)
    results = method(model, batch)
    return results.reshape(shape + results.shape[1:]), is_empty.reshape(shape)


def _is_empty(batch: Batch) -> Array:
    """Return which rows have no number and no category."""
    numbers = np.asarray(batch.numeric)
    is_empty = (batch.categorical.codes < 0).all(axis=1)
    if numbers.shape[1]:
        # The first band rules out most pixels, which spares a look at all their cells.
        is_empty &= np.isnan(numbers[:, 0])
        suspects = np.flatnonzero(is_empty)
        for band in numbers.T[1:]:
            is_empty[suspects] &= np.isnan(band[suspects])
    return is_empty


def _sample_result(method: Method, model: Model) -> Array:
    """Return the result for one row, which shows the type and the width of all."""
    return method(model, read_batch(np.zeros((1, len(model.schema.names))), model.schema))


def _apply_to_data_array(method: Method, model: Model, image: Any, gives_labels: bool) -> Any:
    """Return a DataArray with the image's coordinates, and with any classes in place of bands."""
    import xarray

    band = _BAND if _BAND in image.dims else image.dims[-1]
    image = _in_column_order(image, band, model.schema)
    _check_bands(image.sizes[band], f"dimension {band!r}", model.schema)
    if image.chunks:
        image = image.chunk({band: -1})
    if gives_labels and model.classes.dtype.kind == "U":
        # Only objects can hold both text and NaN, and it is cheapest to convert the classes.
        model = replace(model, classes=model.classes.astype(object))

    sample = _sample_result(method, model)
    dtype = np.dtype(np.float64 if sample.dtype.kind in "biuf" else object)
    new_coordinates = _new_coordinates(sample, model)
    results = xarray.apply_ufunc(
        partial(_apply_to_block, method, model, image.attrs.get("_FillValue"), dtype),
        image.variable,
        input_core_dims=[[band]],
        output_core_dims=[list(new_coordinates)],
        keep_attrs=False,  # The bands' units, scale and fill value do not describe the results.
        dask="parallelized",
        output_dtypes=[dtype],
        dask_gufunc_kwargs={"output_sizes": {k: len(v) for k, v in new_coordinates.items()}},
    )
    kept = {name: each for name, each in image.coords.items() if band not in each.dims}
    order = list(image.dims)
    position = order.index(band)
    order[position : position + 1] = new_coordinates
    return xarray.DataArray(results, coords=kept | new_coordinates).transpose(*order)


def _apply_to_block(
    method: Method, model: Model, fill_value: Any, dtype: np.dtype[Any], cube: Array
) -> Array:
    """Return the results for a (..., bands) block, with NaN for empty pixels, as xarray masks."""
    if fill_value is not None and (is_fill := cube == fill_value).any():
        cube = np.where(is_fill, np.nan, cube)
    results, is_empty = _apply_to_cube(method, model, cube)
    results = results.astype(dtype, copy=False)
    results[is_empty] = np.nan
    return results


def _new_coordinates(sample: Array, model: Model) -> dict[str, Array]:
    """Return the dimension that the results add, if any, with its labels."""
    if sample.ndim == 1:
        return {}
    if sample.shape[1] == len(model.classes):
        return {"class": model.classes}
    return {"component": np.arange(sample.shape[1])}  # There are always fewer than classes.


def _in_column_order(image: Any, band: str, schema: Schema) -> Any:
    """Return the bands that the model's columns name. Bands that are only numbered stay as is."""
    if not schema.named or band not in image.coords:
        return image
    labels = image[band].values.tolist()
    names = [str(label) for label in labels]
    if tuple(names) == schema.names:
        return image
    absent = [name for name in schema.names if name not in names]
    if not absent:
        return image.isel({band: [names.index(name) for name in schema.names]})
    if isinstance(labels[0], str):
        raise ValueError(
            f"The image has no band called {listing(absent)}; its bands are {listing(names)}. "
            "Name them as the model's columns, with assign_coords."
        )
    return image


def _check_bands(n_bands: int, where: str, schema: Schema) -> None:
    if n_bands != len(schema.names):
        raise ValueError(
            f"The model has {len(schema.names):,} columns, but {where} of the image has "
            f"{n_bands:,} bands. The bands must come last, or in a DataArray's dimension "
            f"{_BAND!r}."
        )
