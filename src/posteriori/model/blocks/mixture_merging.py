"""Combining the mixture views of separate models, whose transforms and centres differ."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np

from posteriori.densities.mixture import Regularisation
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import UNWEIGHTED
from posteriori.model.blocks.mixture_statistics import MixtureStatistics
from posteriori.statistics.clusters import assign, regrouped, restructured
from posteriori.statistics.moments import Moments, Structure

Mixture = TypeVar("Mixture", bound=MixtureStatistics)

# A joined density is not tuned, so it has fixed settings: a small ridge and nearly Gaussian tails.
# Its pooling is that of a tuned mixture, and one more pseudo-row for each column.
_JOINED_BASE_POOLING = 2.0
_JOINED_RIDGE = 0.01
_JOINED_DOF = 30.0
# Pooling keeps a donor's components apart while a class has under this many times its usual limit.
_MAX_COMPONENT_GROWTH = 2


def most_similar(view: Mixture, candidates: Sequence[Mixture]) -> Mixture | None:
    """Return the candidate that is most like the view, over just the view's columns.

    It is None if no candidate has all of those columns.
    """

    def differences(candidate: Mixture) -> tuple[bool, bool, float]:
        """Return how a candidate differs from the view, with what matters most first."""
        return (
            candidate.moments.structure is not view.moments.structure,
            candidate.transform.asinh != view.transform.asinh,
            abs(np.log(candidate.max_components / view.max_components)),
        )

    covering = [each for each in candidates if np.isin(view.columns, each.columns).all()]
    if not covering:
        return None
    return min(covering, key=differences).marginal(view.columns)


def pooled(view: Mixture, donor: Mixture) -> Mixture:
    """Return the view with the statistics of a donor added, which has the same columns and classes.

    The donor's components stay whole if there is room. Otherwise each joins the nearest.
    """
    moments = _converted_moments(donor, view.transform, view.moments.structure)
    means = np.where(moments.counts > 0, moments.means, np.nan)

    has_rows = moments.sizes > 0
    components_by_class = np.bincount(np.concatenate([view.owners, donor.owners[has_rows]]))
    if components_by_class.max() < _MAX_COMPONENT_GROWTH * view.max_components:
        view = view.with_empty_components(np.nan_to_num(means[has_rows]), donor.owners[has_rows])

    targets = assign(means, donor.owners, view.centres, view.owners, view.n_classes)
    gaps = np.zeros(view.centres.shape)
    np.add.at(gaps, targets, donor.gaps)
    donated = replace(view, moments=regrouped(moments, targets, len(view.owners)), gaps=gaps)
    return view + donated


def joined(views: Sequence[Mixture], by_view: bool) -> Mixture:
    """Return one density with a component for each class of each view.

    Its classes are those of the views or, if `by_view`, the views themselves.
    """
    first = views[0]
    n_views = len(views)
    n_classes = first.n_classes
    transform = replace(first.transform, asinh=False)
    structure = _simplest_structure(views)

    parts = []
    for index, view in enumerate(views):
        # Components are in the order of their new classes.
        targets = index * n_classes + view.owners if by_view else view.owners * n_views + index
        converted = _converted_moments(view, transform, structure)
        parts.append(regrouped(converted, targets, n_views * n_classes))
    moments = reduce(add, parts)

    if by_view:
        owners = np.arange(n_views).repeat(n_classes)
    else:
        owners = np.arange(n_classes).repeat(n_views)
    regularisation = Regularisation(
        pooling=_JOINED_BASE_POOLING + first.width,
        ridge=_JOINED_RIDGE,
        dof=_JOINED_DOF,
        diagonal=structure is Structure.DIAGONAL,
    )
    return replace(
        first,
        weights=np.ones(1),
        regularisations=(regularisation,),
        transform=transform,
        max_components=n_classes,
        centres=moments.means,
        owners=owners,
        moments=moments,
        gaps=0.0,
        units=UNWEIGHTED,
    )


def _simplest_structure(views: Sequence[MixtureStatistics]) -> Structure:
    """Return the structure of the view that keeps least of its covariances."""
    simplest_first = [Structure.DIAGONAL, Structure.SHARED, Structure.FULL]
    return min((view.moments.structure for view in views), key=simplest_first.index)


def _converted_moments(
    view: MixtureStatistics, transform: Transform, structure: Structure
) -> Moments:
    """Return a view's moments as they would roughly be with another transform and structure."""
    return restructured(transform.convert(view.moments, view.transform), structure)
