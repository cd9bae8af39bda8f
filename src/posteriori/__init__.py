"""Generative classifiers: learn what each class looks like, then apply Bayes' rule."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from posteriori.estimators.bayes import BayesClassifier as BayesClassifier
    from posteriori.estimators.discrete import BernoulliNB as BernoulliNB
    from posteriori.estimators.discrete import CategoricalNB as CategoricalNB
    from posteriori.estimators.discrete import ComplementNB as ComplementNB
    from posteriori.estimators.discrete import MultinomialNB as MultinomialNB
    from posteriori.estimators.functions import box_m as box_m
    from posteriori.estimators.functions import canonical as canonical
    from posteriori.estimators.functions import estimate_priors as estimate_priors
    from posteriori.estimators.functions import evaluate as evaluate
    from posteriori.estimators.functions import importance as importance
    from posteriori.estimators.functions import learning_curve as learning_curve
    from posteriori.estimators.functions import leave_one_out as leave_one_out
    from posteriori.estimators.functions import separability as separability
    from posteriori.estimators.gaussian import GaussianNB as GaussianNB
    from posteriori.estimators.gaussian import (
        LinearDiscriminantAnalysis as LinearDiscriminantAnalysis,
    )
    from posteriori.estimators.gaussian import (
        QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis,
    )
    from posteriori.estimators.loading import load as load
    from posteriori.estimators.selection import StepwiseSelector as StepwiseSelector
    from posteriori.kernels.threads import set_threads as set_threads
    from posteriori.kernels.warming import warm_up as warm_up

# Names load on first use, because scikit-learn and Numba are slow to import.
_HOMES = {
    "BayesClassifier": "estimators.bayes",
    "BernoulliNB": "estimators.discrete",
    "CategoricalNB": "estimators.discrete",
    "ComplementNB": "estimators.discrete",
    "GaussianNB": "estimators.gaussian",
    "LinearDiscriminantAnalysis": "estimators.gaussian",
    "MultinomialNB": "estimators.discrete",
    "QuadraticDiscriminantAnalysis": "estimators.gaussian",
    "StepwiseSelector": "estimators.selection",
    "canonical": "estimators.functions",
    "estimate_priors": "estimators.functions",
    "evaluate": "estimators.functions",
    "importance": "estimators.functions",
    "separability": "estimators.functions",
    "box_m": "estimators.functions",
    "learning_curve": "estimators.functions",
    "leave_one_out": "estimators.functions",
    "load": "estimators.loading",
    "set_threads": "kernels.threads",
    "warm_up": "kernels.warming",
}
_MODULES = ("datasets", "plot")

__all__ = list(_HOMES)
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = value  # So that the next use does not come here.
    return value


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
