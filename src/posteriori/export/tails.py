"""Tail probabilities, for which ONNX has no operator in float64.

All are the incomplete beta function, which keeps its relative accuracy far into both tails.
"""

import math

import numpy as np

from posteriori.export.graph import Value

_GAMMA_LIMIT = 1e20  # A beta distribution with this b is a gamma distribution, to rounding.
# Odds are held within these, so that their logarithms and products stay finite.
_LEAST_ODDS = 1e-200
_MOST_ODDS = 1e200
# Stirling's series for log Gamma(z), in 1/z, 1/z^3 and so on, and the z from which it is accurate.
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_STIRLING_FROM = 8


def normal_tail(z: Value) -> Value:
    """Return P(Z > z) for a standard normal Z."""
    beyond_size = chi_square_tail(z * z) * 0.5
    return (z > 0.0).where(beyond_size, 1.0 - beyond_size)


def chi_square_tail(values: Value) -> Value:
    """Return P(X > value) for a chi-square X of one degree of freedom."""
    return gamma_tail(values.graph.value(0.5), values * 0.5, largest=0.5)


def gamma_tail(shapes: Value, values: Value, largest: float) -> Value:
    """Return P(X > value) for a gamma X, as `gammaincc` does. No shape may be over `largest`."""
    limit = shapes.graph.value(_GAMMA_LIMIT)
    return beta_tail(shapes, limit, values * (1 / _GAMMA_LIMIT), largest)


def beta_tail(a: Value, b: Value, odds: Value, largest: float) -> Value:
    """Return P(X / (1 - X) > odds) for X from Beta(a, b).

    The lesser of the two shapes may not be over `largest`, which sets the length of a loop.
    """
    is_positive = odds > 0.0
    odds = odds.clip(_LEAST_ODDS, _MOST_ODDS)
    x = odds / (odds + 1.0)
    y = 1.0 / (odds + 1.0)  # This is 1 - x, without its cancellation.
    shortfall = a * y - b * x  # This is a - (a + b) x: how far x is below the mean, times a + b.
    factor = _log_factor(a, b, x, y, shortfall).exp()

    # The continued fraction gives the lower tail, and converges quickly for x < (a + 1) /
    # (a + b + 2). Beyond that, the lower tail of 1 - X, which is Beta(b, a), is the wanted one.
    is_lower = (shortfall + y) > x
    fraction = _continued_fraction(
        a=is_lower.where(a, b),
        b=is_lower.where(b, a),
        x=is_lower.where(x, y),
        shortfall=is_lower.where(shortfall, shortfall * -1.0),
        depth=40 + math.ceil(5 * largest ** (1 / 3)),  # Enough for 1e-9 at the mean, at worst.
    )
    tail = factor / fraction
    return is_positive.where(is_lower.where(1.0 - tail, tail), 1.0)


def _log_factor(a: Value, b: Value, x: Value, y: Value, shortfall: Value) -> Value:
    """Return log(x^a y^b / B(a, b)), measured from the mean so that large shapes do not cancel."""
    total = a + b
    # By Stirling's formula, its value at the mean is sqrt(ab / (2 pi (a + b))), but for the errors.
    at_mean = (a * b / total * (0.5 / math.pi)).log() * 0.5
    at_mean += _stirling_error(total) - _stirling_error(a) - _stirling_error(b)
    log_x_over_mean = _log(x * total / a, less_one=shortfall * -1.0 / a)
    log_y_over_mean = _log(y * total / b, less_one=shortfall / b)
    return a * log_x_over_mean + b * log_y_over_mean + at_mean


def _continued_fraction(a: Value, b: Value, x: Value, shortfall: Value, depth: int) -> Value:
    """Return x^a (1 - x)^b / (B(a, b) I_x(a, b)), where `shortfall` is a - (a + b) x.

    This is the even part of the usual continued fraction of I_x: d_0 + n_1 / (d_1 + n_2 / (d_2 +
    ...)). It is evaluated from its far end, for m from `depth` down to 1.
    """
    total = a + b
    intercept = shortfall + 1.0
    slope = 2.0 - x

    def deepen(turn: Value, rest: Value) -> list[Value]:
        m = float(depth) - turn.as_float()
        middle = a + (m * 2.0 - 1.0)
        ratio = (b - m) * m * x / middle
        numerator = (a + (m - 1.0)) * (total + (m - 1.0)) * ratio * x / middle
        denominator = m + ratio + (a + m) * (intercept + m * slope) / (middle + 2.0)
        return [numerator / (denominator + rest)]

    (rest,) = a.graph.loop(deepen, 0.0, turns=depth)
    return a * intercept / (a + 1.0) + rest


def _log(values: Value, less_one: Value) -> Value:
    """Return a logarithm that is accurate both near 0 and near 1, given the values less 1 too."""
    return (values < 0.5).where(values.log(), less_one.log1p())


def _stirling_error(z: Value) -> Value:
    """Return log Gamma(z) less Stirling's formula for it.

    Since Gamma(z + 1) = z Gamma(z), the error at z is (z + 1/2) log(1 + 1/z) - 1 more than at
    z + 1. Such steps lead up to where the series is accurate.
    """
    steps = z.unsqueeze(-1) + np.arange(_STIRLING_FROM, dtype=np.float64)
    from_steps = ((steps + 0.5) * (1.0 / steps).log1p() - 1.0).sum(axis=-1, keep=False)
    inverse = 1.0 / (z + float(_STIRLING_FROM))
    series = z.graph.value(0.0)
    for coefficient in reversed(_STIRLING_SERIES):
        series = series * inverse * inverse + coefficient
    return from_steps + series * inverse
